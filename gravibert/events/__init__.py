"""One real or injected event, from its settings to its folder of results.

The data travel one way, and a module imports only those of its own step and of earlier ones:

| Step | Modules |
|---|---|
| Settings | `angles`, `settings` |
| Strain and noise | `gwosc`, `injection` |
| Search | `search`, `location` |
| Prior | `priors`; then `inputs` makes an `Event` of the steps so far |
| Likelihood | `parametrisation` |
| Samplers | `survey` (rough), `guess` (the network), `edges` and `sampling` (FLEX) |
| Checks | `checks` |
| Answer | `analysis` for `infer`, or `prediction` for `predict` |
| Files | `outputs`, `run` |
"""
