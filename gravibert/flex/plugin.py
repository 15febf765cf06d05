"""FLEX as a bilby sampler: `bilby.run_sampler(likelihood, priors, sampler="flex")`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar

import bilby
import numpy as np
from bilby.core.sampler.base_sampler import Sampler

from gravibert.errors import GravibertError
from gravibert.flex.problem import Problem
from gravibert.flex.settings import Design, Settings


class Flex(Sampler):
    """Takes `seed`, and `settings`, a `gravibert.flex.Settings`.

    The surrogate is left in `outdir`, and the record of each cycle in `result.meta_data["flex"]`.
    A run that does not converge saves its result as `LABEL_unconverged`, and raises.
    """

    sampler_name = "flex"
    sampling_seed_key = "seed"
    external_sampler_name = "gravibert"
    default_kwargs: ClassVar[dict[str, Any]] = {"seed": None, "settings": None}

    def run_sampler(self) -> bilby.result.Result:
        from gravibert.flex.cycle import run  # bilby lists its plug-ins without waiting for torch

        # Nothing is known of this likelihood, so the search for separate modes is wider than an event's.
        settings = self.kwargs["settings"] or Settings(design=Design(prior_calls=20_000), scouts=16)
        outcome = run(self._problem(), settings, self.kwargs["seed"])
        outcome.surrogate.save(self.get_expected_outputs(self.outdir, self.label)[0][0])
        rows = outcome.posterior.equally_weighted(np.random.default_rng(self.kwargs["seed"]))
        result = self.result
        result.samples = np.column_stack([rows[name] for name in self.search_parameter_keys])
        result.log_likelihood_evaluations = rows["log_likelihood"]
        result.log_evidence = outcome.posterior.log_evidence
        result.log_evidence_err = outcome.posterior.log_evidence_error
        result.num_likelihood_evaluations = outcome.likelihood_calls
        result.sampler_kwargs = self.kwargs | {"settings": asdict(settings)}
        result.meta_data["flex"] = outcome.record()
        if not outcome.converged:
            result.label += "_unconverged"
            result.samples_to_posterior(likelihood=self.likelihood, priors=self.priors)
            result.save_to_file(outdir=self.outdir)
            raise GravibertError(
                f"FLEX did not converge: {outcome.reason}; see {result.label} in {self.outdir}"
            )
        return result

    @classmethod
    def get_expected_outputs(cls, outdir: str = ".", label: str = "label") -> tuple[list[str], list[str]]:
        return [str(Path(outdir) / f"{label}_surrogate.npz")], []

    def _problem(self) -> Problem:
        names = self.search_parameter_keys
        return Problem(
            names,
            lambda values: np.array([self.log_likelihood(row) for row in values]),
            self._transform,
            {name: self.priors[name].width for name in names if self.priors[name].boundary == "periodic"},
            self._allowed if self.constraint_parameter_keys else None,
        )

    def _transform(self, unit: np.ndarray) -> np.ndarray:
        names = self.search_parameter_keys
        if any(isinstance(self.priors[name], bilby.core.prior.JointPrior) for name in names):
            return np.array([np.hstack(self.prior_transform(row)) for row in unit])  # these take no batches
        return np.reshape(self.priors.rescale(names, unit.T), unit.T.shape).T

    def _allowed(self, values: np.ndarray) -> np.ndarray:
        columns = dict(zip(self.search_parameter_keys, values.T, strict=True)) | self.parameters
        return np.broadcast_to(self.priors.evaluate_constraints(columns), len(values)) > 0
