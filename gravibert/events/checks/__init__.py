"""Does the likelihood fit the data? `questions` lists every check, and is where a new one is added."""
