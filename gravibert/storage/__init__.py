"""Reading and writing files: atomic writes, format stamps, text tables and run folders."""
