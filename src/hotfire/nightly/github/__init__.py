"""What a workflow's job does to its own repository, with the token and the addresses that GitHub Actions gives it."""
