"""The further questions: all that a server offers beyond short text, asked within a budget of time.

Each part is a generator of rounds, which is sent the answers to each, and a function that judges those answers.
`interview` gives the parts their turns.
"""
