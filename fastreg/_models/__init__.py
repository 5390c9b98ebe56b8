"""The public functions and their results, in a folder for each subject."""
