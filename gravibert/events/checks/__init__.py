"""Does the likelihood fit the data? `verdict` asks the questions that `gravibert.findings` names."""
