"""From the user's arguments to checked rows and options."""
