"""Prompts like the shipped ones of `answers`, and new for each run."""

import random
import re

import msgspec

from hotfire.features.probes.answers.questions import Prompts

THINGS = re.findall(
    r"\w+",
    "bicycles volcanoes libraries honey chess glaciers violins taxes owls bridges coffee comets pottery tides vaccines "
    "camels elections mushrooms radio canals silk lightning maps cheese satellites deserts clocks forests money paper",
)
CHATS = (
    "Tell me two surprising facts about {}.",
    "What would a child ask about {}?",
    "Write a short poem about {}.",
    "How have {} and {} changed over time?",
    "Give me a JavaScript class that models {}.",
    "Translate into Spanish: I like {} more than {}.",
    "Which is more useful, {} or {}? Why?",
    "Cuéntame algo sobre {}.",
    "Расскажи мне про {}.",
    "{}에 대해 알려 주세요.",
)
OPENINGS = (
    "The history of {} begins",
    "Dear Sam, I have been thinking about {} and",
    "// Sorts the {} by their size\nfunction",
    "Q: What do {} have to do with {}?\nA:",
    "Last week a report on {} warned that",
)


def prompts_of(run):
    rng = random.Random(run)

    def some(shapes, count):
        return [shape.format(*rng.sample(THINGS, 2)) for shape in rng.sample(shapes, count)]

    def group():
        system, first, second, *chats = some(CHATS, 9)
        shapes = [
            {"system": f"You know all about {rng.choice(THINGS)}.", "turns": [system]},
            [first, "Gladly.", second],
        ]
        prompts = [*shapes, *([chat] for chat in chats), *some(OPENINGS, 4)]
        return {str(number): prompt for number, prompt in enumerate(rng.sample(prompts, len(prompts)))}

    long = {f"{run}/{n}": [f"This is about {rng.choice(THINGS)}.", ending] for n, ending in enumerate(some(CHATS, 6))}
    first, step = rng.randint(1, 300), rng.randint(1, 3)
    lengthy = {
        "count": "The numbers go on:\n" + "".join(f"{first + step * n}, " for n in range(8)).rstrip(),
        "table": [f"Write out the {rng.randint(2, 12)} times table up to 50, one line each."],
        "story": [f"Write a long story about {rng.choice(THINGS)}."],
        "opening": some(OPENINGS, 1)[0],
    }
    texts = some(CHATS, 8) + some(OPENINGS, 4)
    rankings = {
        f"What do you know about {thing}?": [f"Here is all that is known about {thing}.", *some(CHATS, 4)]
        for thing in rng.sample(THINGS, 3)
    }
    prompts = {"alone": group(), "crowd": group(), "long": long, "lengthy": lengthy}
    return msgspec.convert(prompts | {"embeddings": texts, "rankings": rankings}, Prompts)
