"""The talker's embeddings and scores. `has` says which traits and faults are switched on."""

import base64
import math
import random
import struct


def vector_of(text, has, noise):
    rng = random.Random("unknown" if has("loses upper case") and text.isupper() else text)
    other = random.Random(f"other {text}")
    shift = 0.15 * has("turns its vectors")
    vector = [rng.gauss(0, 1) + other.gauss(0, shift) + random.gauss(0, min(noise, 0.05)) for _ in range(64)]
    length = 1 if has("does not normalise") else math.hypot(*vector)
    return [math.nan if has("NaN when long") and len(text.split()) > 100 else x / length for x in vector]


def embeddings(texts, body, has, noise):
    vectors = in_its_order([vector_of(text, has, noise) for text in texts], has)
    if body.get("encoding_format") == "base64":
        vectors = [base64.b64encode(struct.pack("64f", *vector)).decode() for vector in vectors]
    return {
        "object": "list",
        "data": [{"object": "embedding", "index": n, "embedding": v} for n, v in enumerate(vectors)],
    }


def scores(texts, body, has, noise):
    def score_of(text):
        if has("scores by cosine"):
            return sum(a * b for a, b in zip(*(vector_of(each, has, 0) for each in (body["query"], text)), strict=True))
        logit = random.Random(text + body["query"] * (not has("ignores the query"))).gauss(0, 3) + random.gauss(
            0, noise
        )
        return 1 / (1 + math.exp(-logit)) if has("gives probabilities") else logit

    results = [
        {"index": n, "relevance_score": score} for n, score in enumerate(in_its_order([*map(score_of, texts)], has))
    ]
    top = None if has("ignores top_n") else body.get("top_n")
    return {"results": sorted(results, key=lambda each: -each["relevance_score"])[:top]}


def in_its_order(results, has):
    if has("drops an input") and results[1:]:
        return results[:-1]
    return results[::-1] if has("reverses a batch") else results
