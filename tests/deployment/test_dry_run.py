"""A script is followed as bash runs it, and nothing of it is run."""

import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hotfire.common.errors import UserError
from hotfire.deployment.gaps import as_the_shell_sees, is_unknown
from hotfire.deployment.shell.dry_run import DryRun
from hotfire.deployment.shell.variables import Variables
from hotfire.deployment.tree import Tree

VALUES = {"X": "1 2", "EMPTY": "", "HOME": "/home", "M": "org/name.Q4.gguf", "PWD": "/"}


def launches(script, *arguments):
    run = DryRun(Variables.exporting(VALUES), Tree(), lambda words: words[0] == "a")
    run.variables.arguments += arguments
    run.run_script(script, "s.sh")
    return [each.words[1:] for each in run.commands if each.words[0] == "a"]


@pytest.mark.parametrize(
    "script",
    [
        r"""a 'b  $X' "c $X \" \$ \n" d\ e""",
        'a $X x$X${X}y $EMPTY "$EMPTY" ${UNSET:-b} ${X:+c} ${EMPTY-d} ${UNSET:-${EMPTY:-e}}',
        'Y=$X; a "$Y" \\\n  b#c # comment',
        "a ~/b c~ $ x=1\\\n y",
        'A=(x "y z" # c\n $X); A+=(k); E=(); a "${A[@]}" ${A[1]} "${A[*]}" ${#A[@]} "${E[@]}" "${A[@]:1:2}"',
        "a ${M##*/} ${M%/*} ${M%%.*} ${M#*.} ${M/name/x} ${M//./-} ${M:4:4} ${#M} ${M^^} $((2 * (1 + 3)))",
        'a ${X:+--l "$X"} ${UNSET:+--m} "${UNSET:-p q}" ${UNSET:-p q} "${J:-{\\"k\\": 1\\}}"',
        ': "${N:=3}"; N=$((N + 1)); T="$(dirname "$M")/$(basename "$M" .gguf)"; a $N "$T" `echo hi`',
        'if [[ -n "$EMPTY" || $M == org/* ]]; then F=1; elif true; then F=2; fi; [ "$F" -gt 1 ] && F=9; a $F',
        'if [ -z "$X" ]; then F=1; elif test "$EMPTY" != ""; then F=2; else F=3; fi; (( F > 2 )) && a $F',
        'Z=$9; if [ -z "$Z" ]; then Z=own; fi; a $Z ${8:-default} "$@" $#',
        'while [ $# -gt 0 ]; do case "$1" in --k|-k) K=$2; shift 2;; *) shift;; esac; done; a "$K"',
        'f() { local X=in; G="$1$X"; }; f out; a "$G" "$X"',
        'F=""; for n in 1 2; do F+=" -n $n"; done; (F=lost); a $F',
        'C="a --json \'{\\"k\\": 1}\'"; eval "$C"',
        "a one 2>&1 two </dev/null three | cat",
        "Q=own; export R=shared; sh -c 'a \"${Q:-unset}\" $R $1' name first",
        "a $(echo 0,1 | awk -F',' '{print NF}') $(echo 0,1,2 | tr ',' '\\n' | wc -l) $(echo $M | cut -d/ -f2)",
        'f() { if [ -n "$EMPTY" ]; then return 0; fi; return 1; }; if f; then F=1; else F=2; fi; false; a $F $?',
        "cd /usr && cd lib && a $PWD $(cd .. && pwd)",
    ],
)
def test_its_words_are_those_that_bash_gives(tmp_path, script):
    (tmp_path / "a").write_text("#!/bin/sh\nprintf '%s\\n' \"$@\"")
    (tmp_path / "a").chmod(0o755)
    arguments = ["other", "--k", "v w"]
    env = VALUES | {"PATH": f"{tmp_path}:/usr/bin:/bin"}
    printed = subprocess.run(["bash", "-c", script, "sh", *arguments], env=env, capture_output=True, text=True)
    (words,) = launches(script, *arguments)
    assert list(map(as_the_shell_sees, words)) == printed.stdout.splitlines()


@pytest.mark.parametrize(
    "script",
    [
        "a $(touch ran)",
        "if grep -q x /etc/x; then N=1; else N=2; fi; a $N",
        "N=1; curl -s localhost && N=2; a $N",
        "N=$(nvidia-smi -L | wc -l); a $((N / 2))",
        'case "$(uname)" in Linux) N=1;; *) N=2;; esac; a $N',
    ],
)
def test_what_only_running_it_would_tell_is_not_guessed(tmp_path, monkeypatch, script):
    monkeypatch.chdir(tmp_path)
    ((word,),) = launches(script)
    assert (is_unknown(word), list(tmp_path.iterdir())) == (True, [])


@pytest.mark.parametrize(
    "script",
    [
        '[ -f /no/such/model ] || { echo "no model"; exit 1; }; a 1',
        "N=1; if pgrep a; then N=2; exit 0; fi; a $N",
        "docker start a || a 1",
        "command -v nvidia-smi >/dev/null && N=1 || N=0; a $N",
        "a 1; exit; a 2",
        "while true; do sudo -E nohup env A=1 a 1; done",
    ],
)
def test_guards_and_wrappers_do_not_hide_the_start(script):
    assert launches(script) == [["1"]]


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("f() { f; }\nf", "calls itself"),
        ("\n" + "(" * 1 + " ( " * 3000 + "a" + " ) " * 3001, "nested too deeply|not understood"),
        ("for a in 1 2 3 4 5 6 7 8 9; do\n" * 8 + "b\n" + "done\n" * 8, "over 20,000 steps"),
        ("A=xx\nwhile true; do A=$A$A; done", "s.sh:2: .*over 2 MiB"),
        ("A=(x)\nwhile true; do A+=(${A[@]}); done", "s.sh:2: .*over 2 MiB"),
        ("true\na 'b", "s.sh:2: .*quote"),
    ],
    ids=lambda value: value[:20],
)
def test_a_script_that_runs_away_is_refused_with_its_line(script, words):
    with pytest.raises(UserError, match=words):
        launches(script)


PIECES = [
    *"a;|&()<>{}[]$`'\"\\#=\n \0é",
    "$(",
    "${",
    "$((",
    "if ",
    "then ",
    "fi",
    "for ",
    "do ",
    "done",
    "case ",
    "esac",
]
PIECES += ["while ", "X", "export ", "source ", "cd ", "sh -c ", "sudo ", "set ", "[[ ", " ]]", "&&", ":-", "<<E", "@"]


@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_any_text_is_read_or_refused(script):
    try:
        assert isinstance(launches(script), list)
    except UserError as error:
        assert str(error).startswith("s.sh:")  # noqa: PT017
