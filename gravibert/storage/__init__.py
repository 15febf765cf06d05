"""Files that appear whole or not at all, text as users save it, and run folders."""
