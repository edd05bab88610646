"""Small things that every package uses. They import nothing from the rest of hotfire."""
