"""What follows a scheduled run: its history, its searches, and GitHub's issues and comments."""
