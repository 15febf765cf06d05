"""FLEX as a bilby sampler: `bilby.run_sampler(likelihood, priors, sampler="flex")`."""

import logging
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import bilby
import numpy as np
from bilby.core.sampler.base_sampler import Sampler
from bilby.core.utils import logger, random

from gravibert.errors import GravibertError
from gravibert.flex.bilby_options import read_options
from gravibert.flex.bilby_priors import BatchedPriors
from gravibert.flex.journal import Journal
from gravibert.flex.problem import Problem
from gravibert.flex.workers import Evaluate, workers

if TYPE_CHECKING:
    from gravibert.flex.result import Result

# The settings that may be changed without making a run start afresh.
_LIMITS = "max_cycles", "max_calls"
# The number of points at which the prior is compared with that of an earlier run.
_PRIOR_PROBES = 5000


class Flex(Sampler):
    """The sampler that bilby runs for `sampler="flex"`.

    Its keyword arguments are the fields of `Options`, such as `seed`, `npool` and `resume`, and the fields of
    `gravibert.flex.Settings`. The argument `settings` takes a whole `Settings` or a nested dict.

    The surrogate is saved in `outdir`, and the record of each cycle in `result.meta_data["flex"]`.
    """

    sampler_name = "flex"
    sampling_seed_key = "seed"
    external_sampler_name = "gravibert"
    default_kwargs: ClassVar[dict[str, Any]] = asdict(read_options({}))

    def run_sampler(self) -> bilby.result.Result:
        """Run the FLEX cycle on bilby's likelihood and priors, and return bilby's result.

        Raises:
            GravibertError: If the run does not converge. Its last attempt is saved under the label
                `LABEL_unconverged`.
        """
        # This import is late so that bilby can list its plug-ins without waiting for torch.
        from gravibert.flex.cycle import run

        options, priors = self._options, self._batched_priors()
        (surrogate,), (folder,) = self.get_expected_outputs(self.outdir, self.label)
        with _progress_in_bilbys_log(), self._exit_on_signals(), ExitStack() as stack:
            stack.callback(priors.reset)
            evaluate = stack.enter_context(workers(self._log_likelihood, options.npool or 1))
            journal = self._journal(Path(folder), evaluate, priors)
            stack.callback(journal.save)
            problem = Problem(
                priors.sampled,
                lambda values: journal(priors.with_derived(values)),
                priors.transform,
                priors.periods,
                priors.allowed if priors.constrained else None,
            )
            outcome = run(problem, options.settings, journal.seed, checkpoint=journal.checkpoint)
            outcome.surrogate.save(surrogate, asdict(options.settings))
            self._fill_result(outcome, problem, priors, journal)
            journal.finished = True
        if not outcome.converged:
            self._save_unconverged()
            raise GravibertError(
                f"FLEX did not converge: {outcome.reason}; see {self.result.label} in {self.outdir}"
            )
        return self.result

    @classmethod
    def get_expected_outputs(cls, outdir: str = ".", label: str = "label") -> tuple[list[str], list[str]]:
        """The files and the folders that a run with this `label` writes into `outdir`.

        bilby_pipe creates them empty, and has HTCondor carry them from one restart to the next.
        """
        _, folders = super().get_expected_outputs(outdir, label)
        return [str(Path(outdir) / f"{label}_surrogate.npz")], folders

    def _translate_kwargs(self, kwargs: dict[str, Any]) -> dict[str, Any]:
        self._options = read_options({"npool": self._npool} | kwargs)
        kwargs.clear()
        kwargs.update(asdict(self._options))
        return kwargs

    def _check_cached_result(self, result_class: type | None = None) -> None:
        """Turn off bilby's reuse of a stored result, which ignores changes to the priors or likelihood.

        A finished run is repeated from its journal instead, which does notice such changes.
        """
        self.cached_result = None

    def _batched_priors(self) -> BatchedPriors:
        """Adapt the priors, and list the derived parameters among those that bilby searches.

        bilby takes a derived parameter for a fixed one, but its values must reach the likelihood and the
        result.
        """
        priors = BatchedPriors(self.priors, self.search_parameter_keys, self.parameters)
        for name in priors.derived:
            self.fixed_parameter_keys.remove(name)
            self.search_parameter_keys.append(name)
        return priors

    def _log_likelihood(self, row: np.ndarray) -> float:
        """The `ln L` of one point. bilby gives the lowest float for a failed waveform, meaning `-inf`."""
        value = np.asarray(self.log_likelihood(row), float).item()
        return -np.inf if value == np.finfo(float).min else value

    def _journal(self, folder: Path, evaluate: Evaluate, priors: BatchedPriors) -> Journal:
        options = self._options
        identity = {
            "parameters": self.search_parameter_keys,
            "fixed values": {name: str(value) for name, value in priors.fixed.items()},
            "constraints": {
                name: [float(self.priors[name].minimum), float(self.priors[name].maximum)]
                for name in self.constraint_parameter_keys
            },
            "settings": {key: value for key, value in asdict(options.settings).items() if key not in _LIMITS},
        }
        values = priors.transform(np.random.default_rng(0).random((_PRIOR_PROBES, len(priors.sampled))))
        probe = np.column_stack([priors.with_derived(values), priors.allowed(values)])
        journal = Journal(folder, evaluate, identity, probe, options.check_point_delta_t)
        seed = int(random.rng.integers(2**31)) if options.seed is None else options.seed
        journal.open(seed, options.resume, any_seed=options.seed is None)
        return journal

    def _fill_result(
        self, outcome: "Result", problem: Problem, priors: BatchedPriors, journal: Journal
    ) -> None:
        result, posterior, rng = self.result, outcome.posterior, np.random.default_rng(journal.seed)
        rows = posterior.equally_weighted(rng)
        values = np.column_stack([rows[name] for name in priors.sampled])
        result.samples = priors.with_derived(values)
        result.log_likelihood_evaluations = rows["log_likelihood"]
        # bilby would compute these itself, but fails for conditions that do not accept arrays.
        if not priors.custom:
            result.log_prior_evaluations = priors.log_density(values) - problem.normalisation(rng)[0]
        result.log_evidence, result.log_evidence_err = posterior.log_evidence, posterior.log_evidence_error
        result.information_gain = float(rows["log_likelihood"].mean() - posterior.log_evidence)
        result.num_likelihood_evaluations = outcome.likelihood_calls
        result.sampling_time = timedelta(seconds=journal.seconds)
        result.sampler_kwargs = self.kwargs | {"seed": journal.seed}
        record = outcome.record()
        # The cycles become a dict, because HDF5 cannot hold a list of dicts.
        cycles = {str(cycle["number"]): cycle for cycle in record["cycles"]}
        result.meta_data = (result.meta_data or {}) | {"flex": record | {"cycles": cycles}}

    def _save_unconverged(self) -> None:
        """Save an unconverged result, with the entries that `bilby.run_sampler` would have filled in."""
        result, noise = self.result, self.likelihood.noise_log_likelihood()
        result.label += "_unconverged"
        result.sampling_time = result.sampling_time.total_seconds()
        result.log_noise_evidence = noise
        result.log_bayes_factor = result.log_evidence - (0 if self.use_ratio else noise)
        result.log_evidence += noise if self.use_ratio else 0
        result.samples_to_posterior(likelihood=self.likelihood, priors=self.priors)
        result.save_to_file(outdir=self.outdir, extension="json")

    @contextmanager
    def _exit_on_signals(self) -> Iterator[None]:
        """Exit with `exit_code` on a signal, which tells a scheduler to restart the job.

        The exit raises `SystemExit`, so the journal is still saved on the way out.
        """

        def leave(number: int, frame: object) -> None:
            self._log_interruption(number)
            sys.exit(self.exit_code)

        with ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                for number in signal.SIGTERM, signal.SIGINT, signal.SIGALRM:
                    stack.callback(signal.signal, number, signal.signal(number, leave))
            yield


@contextmanager
def _progress_in_bilbys_log() -> Iterator[None]:
    """Make bilby's logger the parent of FLEX's, so that FLEX logs at its level to its console and file."""
    engine = logging.getLogger(__package__)
    parent, engine.parent = engine.parent, logger
    # Setting the level clears the logging module's cache of effective levels.
    engine.setLevel(engine.level)
    try:
        yield
    finally:
        engine.parent = parent
        engine.setLevel(engine.level)
