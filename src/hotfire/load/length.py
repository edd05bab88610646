"""Whether a well-formed response has the tokens that were asked for, and read its whole prompt."""

import re

from hotfire.load.request import BrokenResponse, Expectation
from hotfire.load.response import Response
from hotfire.records.load import Fault

_LEAST_SHARE = 0.9
# Where tokens can only be guessed from text, the guess must not fail a whole response.
_LEAST_SHARE_OF_A_GUESS = 0.7
# Of the tokens that the usage claims, the share that has to be in the text. A forced length runs on into special
# tokens, which have no text, and a run of line breaks is far fewer tokens when it is tokenised again.
_LEAST_SHARE_OF_A_CLAIM = 1 / 3
_LEAST_SHARE_OF_A_CLAIM_IN_WORDS = 0.6
# The end-of-text token and a stop string are counted and not sent.
_UNSENT_TOKENS = 8
_MOST_WORDS_A_TOKEN = 4
# A word in Latin letters, or any other character: tokenizers split numbers and other scripts far more.
_PIECE = re.compile(r"[A-Za-z][A-Za-z0-9]*|\S")
_CALLS = ("tool_calls", "function_call")


def _due(response: Response, expectation: Expectation) -> int:
    """The tokens owed by the choices that claim, or were made, to run to the limit."""
    at_limit = sum(
        reason == "length" or (expectation.length_forced and reason not in _CALLS)
        for reason in response.finish_reasons.values()
    )
    return at_limit * expectation.max_tokens


def _most(expectation: Expectation, share: float) -> float:
    """The most tokens that may come. lmdeploy sends one token over, and llama.cpp a few to finish a character."""
    return (expectation.max_tokens * share + 4) * expectation.choices


def _shown_claim(response: Response, expectation: Expectation) -> int:
    """The claimed tokens that should show as text. A tool parser and hidden reasoning keep theirs back."""
    reasons = response.finish_reasons.values()
    calls_a_tool = any(reason in _CALLS or (reason == "length" and expectation.may_call_tools) for reason in reasons)
    return 0 if calls_a_tool or not response.chunks else (response.completion_tokens or 0) - response.reasoning_tokens


def _least_share_of_claim(expectation: Expectation, text: str) -> float:
    in_words = not expectation.length_forced and sum(map(str.isalpha, text)) > len(text) / 2
    return _LEAST_SHARE_OF_A_CLAIM_IN_WORDS if in_words else _LEAST_SHARE_OF_A_CLAIM


def _has_a_word_in_each_chunk(response: Response, text: str) -> bool:
    return text.isascii() and 0.8 * response.chunks <= len(text.split()) <= 1.2 * response.chunks


def is_wrongly_empty(response: Response, expectation: Expectation) -> bool:
    reasons = set(response.finish_reasons.values())
    call_was_cut = expectation.may_call_tools and reasons == {"length"} and bool(response.completion_tokens)
    is_stop_string = reasons == {"stop"} and (response.completion_tokens or 0) <= _UNSENT_TOKENS * expectation.choices
    return not (response.chunks or call_was_cut or (expectation.may_stop_at_once and is_stop_string))


def needs_recount(response: Response, expectation: Expectation, text: str) -> bool:
    """Whether the engine should count the text's tokens.

    Chunks are not tokens: when there are too few or too many, only the text can tell.
    """
    if not response.chunks:
        return False
    if response.completion_tokens:
        chunks, claim = response.chunks + response.silent_chunks, _shown_claim(response, expectation)
        return chunks < _LEAST_SHARE * claim and chunks < _least_share_of_claim(expectation, text) * claim
    return not _LEAST_SHARE * _due(response, expectation) <= response.chunks <= _most(expectation, 1.5)


def count_response(response: Response, expectation: Expectation, text: str, recount: int | None) -> tuple[int, bool]:
    """The tokens of a whole response, and whether they are an estimate. Raises `BrokenResponse` otherwise."""
    if expectation.pooled:
        _require_the_whole_prompt(response, expectation)
        # Its work is the reading.
        return expectation.prompt_tokens, False
    reasons = "/".join(dict.fromkeys(response.finish_reasons.values()))
    if is_wrongly_empty(response, expectation):
        raise BrokenResponse(Fault.EMPTY, f"it finished with {reasons!r} and no text")
    tokens, least_share = _tokens(response, expectation, text, recount)
    estimated = not response.completion_tokens
    if tokens < least_share * (due := _due(response, expectation)):
        about = "about " if estimated else ""
        raise BrokenResponse(Fault.TOO_FEW_TOKENS, f"{about}{tokens} of {due} tokens, with finish reason {reasons!r}")
    _hold_the_claim_to_the_text(response, expectation, text, recount)
    _refuse_surplus(response, expectation, text, tokens)
    _require_the_whole_prompt(response, expectation)
    return tokens, estimated


def _require_the_whole_prompt(response: Response, expectation: Expectation) -> None:
    if response.prompt_tokens and response.prompt_tokens < expectation.least_prompt_tokens:
        detail = f"the engine read {response.prompt_tokens} of about {expectation.prompt_tokens} prompt tokens"
        raise BrokenResponse(Fault.PROMPT_CUT, detail)


def _hold_the_claim_to_the_text(response: Response, expectation: Expectation, text: str, recount: int | None) -> None:
    claim, silent = _shown_claim(response, expectation), response.silent_chunks
    words = response.chunks if expectation.streams else len(text.split())
    # A token is at least a byte, or else a special token, which comes as an empty chunk.
    if response.text_bytes + silent < (claim - _UNSENT_TOKENS) / 2:
        came = f"{response.text_bytes} bytes of text"
    elif recount is not None and recount + silent < _least_share_of_claim(expectation, text) * (claim - _UNSENT_TOKENS):
        came = f"the text of {recount}"
    elif (
        recount is None
        and claim > _UNSENT_TOKENS
        and words + silent < _LEAST_SHARE_OF_A_CLAIM * claim
        and response.text_bytes < 2 * claim
        and (_has_a_word_in_each_chunk(response, text) if expectation.streams else text.isascii() and words > 2)
    ):
        came = f"{words} words"
    else:
        return
    raise BrokenResponse(Fault.TOO_FEW_TOKENS, f"the usage claims {claim} tokens, but only {came} came")


def _refuse_surplus(response: Response, expectation: Expectation, text: str, tokens: int) -> None:
    estimated, words = not response.completion_tokens, len(text.split())
    # A word may come in several chunks, and a chunk may hold several words.
    seen = min(response.chunks, words)
    own = seen if estimated and words > 1 else tokens
    if own > _most(expectation, 1.5 if estimated else 1.1) or seen > _most(expectation, 1.5):
        came = f"{'about ' if estimated or seen > tokens else ''}{max(own, seen)} tokens"
    elif words > _most(expectation, _MOST_WORDS_A_TOKEN) and not expectation.echoes:
        came = f"{words} words"
    else:
        return
    asked = expectation.max_tokens * expectation.choices
    raise BrokenResponse(Fault.TOO_MANY_TOKENS, f"{came} came, and {asked} tokens were asked for")


def _tokens(response: Response, expectation: Expectation, text: str, recount: int | None) -> tuple[int, float]:
    if claim := response.completion_tokens:
        # llama.cpp's usage is that of one choice.
        of_all, came = claim * expectation.choices, response.chunks + response.silent_chunks
        is_of_one = claim <= expectation.max_tokens and (came >= _LEAST_SHARE * of_all or not expectation.streams)
        return of_all if is_of_one else claim, _LEAST_SHARE
    asked, chunks = expectation.max_tokens * expectation.choices, response.chunks
    # Past the end-of-text token, a forced length yields special tokens, which have no text.
    special = max(0, response.silent_chunks - 2 * expectation.choices) if expectation.length_forced else 0
    special = min(special, max(0, asked - chunks))
    if recount is not None:
        return max(recount, min(chunks, asked)) + special, _LEAST_SHARE
    pieces = len(_PIECE.findall(text))
    if (pieces <= 1.2 * chunks and (text.isascii() or len(text) <= 2 * chunks)) or _has_a_word_in_each_chunk(
        response, text
    ):
        return chunks + special, _LEAST_SHARE
    guess = max(pieces, round(response.text_bytes / 4.5), chunks) + special
    return min(guess, max(chunks, asked)), _LEAST_SHARE_OF_A_GUESS
