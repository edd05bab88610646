"""What the talker's model can do with the trait "able": the tasks with known answers."""

import re


def solve(prompt, has):
    """The answer, or None if this is no such task."""
    if not has("able"):
        return None
    if asked := re.search(r"What is the code of the (\w+)\?", prompt):
        code = int(re.search(rf"code of the {asked[1]} is (\d+)", prompt)[1])
        return f" It is {code + (has('forgetful') and code % 3 > 0) + (has('slips') and code % 8 == 0)}."
    if asked := re.search(r"exactly:\n\n(.*)", prompt):
        return asked[1]
    if asked := re.search(r"What is (\d+) \+ (\d+)", prompt):
        return f" {int(asked[1]) + int(asked[2])}"
    if asked := re.search(r"(\d+) boxes of (\d+) pens, and lose (\d+)", prompt):
        return f" {int(asked[1]) * int(asked[2]) - int(asked[3]) + has('thinks wrongly')}"
    return None


def order_in(prompt, has):
    count, item = re.search(r"Order (\d+) (\w+)s", prompt).groups()
    return {"item": item, "count": count if has("counts in text") or not has("able") else int(count)}
