"""`make benchmark`: each stage of GraviBERT, beside a plain baseline."""
