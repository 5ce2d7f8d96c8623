"""`meanfield validate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from meanfield.cli.options import Overwrite, ProblemFile, Settings
from meanfield.compute.launch import launched_ranks
from meanfield.errors import InputError

_EXIT_CODES = {"pass": 0, "fail": 1, "inconclusive": 3}


def _training(text: str, metavar: str | None = None) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel="Your training")


def validate(
    problem: ProblemFile,
    snapshots: Annotated[list[Path], typer.Argument(help=".npz, .safetensors or .pt files, or folders of them.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the verdict and the report.")],
    overrides: Settings = None,
    overwrite: Overwrite = False,
    lr: Annotated[float | None, _training("The optimiser's learning rate.")] = None,
    loss: Annotated[str | None, _training("Of δ²: mean, half-mean, sum or half-sum.")] = None,
    batch: Annotated[int | None, _training("Transitions sampled for one step. Left out: all, weighted by μ.")] = None,
    sampling: Annotated[str | None, _training("independent or trajectory. Left out, either may fit.", "KIND")] = None,
    momentum: Annotated[float, _training("The momentum of SGD.", "M")] = 0.0,
    nesterov: Annotated[bool, _training("The momentum is Nesterov's.")] = False,
    weight_decay: Annotated[float, _training("The optimiser's weight_decay, in place of learning.decay.")] = 0.0,
    scaled_bias: Annotated[bool, _training("The factor in the forward pass multiplies the output bias too.")] = False,
    scaling: Annotated[str, _training("The factor in the forward pass: 1/N (times α), 1/sqrtN or none.")] = "1/N",
    output_lr: Annotated[float | None, _training("The output layer's rate, if it differs.")] = None,
    lr_times_width: Annotated[bool, _training("The optimiser's rates were N times those given.")] = False,
    steps: Annotated[str | None, _training("Each frame's step count, if not in its name.", "0,100,...")] = None,
    every: Annotated[int, _training("Steps per unit of the number in a file's name.")] = 1,
    tensors: Annotated[str | None, _training("Which tensor is which.", "a=NAME,w=NAME,b=NAME,b0=NAME")] = None,
) -> None:
    """Judge your own particle simulation: pass, fail with the likely bug, or inconclusive."""
    from meanfield.analysis import validation
    from meanfield.analysis.validation.limit import compare, limit_problem
    from meanfield.model.problem import Problem
    from meanfield.plots.validation import write_report
    from meanfield.readers.snapshots.training import Training
    from meanfield.runs.claim import claim

    if launched_ranks() > 1:
        raise InputError("validate uses one process. Run it without mpiexec.")
    training = Training(
        lr=lr,
        loss=loss,
        batch=batch,
        scaling=scaling,
        output_lr=output_lr,
        lr_times_width=lr_times_width,
        steps=_counts(steps),
        every=every,
        tensors=_roles(tensors),
        sampling=sampling,
        momentum=momentum,
        nesterov=nesterov,
        weight_decay=weight_decay,
        scaled_bias=scaled_bias,
    )
    found = validation.validate(Problem.from_file(problem, overrides or ()), snapshots, training)
    with claim(out, limit_problem(found), overwrite) as job:
        print(found, flush=True)
        comparison = compare(found, job.frames)
        write_report(found, comparison, job.file("report.html"))
        job.finish(comparison.limit, **found.summary(), width_slope=comparison.slope)
    if comparison.slope is not None:
        print(f"{'slope':<11} {comparison.slope:.2f} for the gap to the PDE against the width; the theory has -0.5")
    print(f"{'report':<11} {job.published('report.html')}")
    raise typer.Exit(_EXIT_CODES[found.verdict])


def _counts(text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"--steps is {text!r}. Give whole numbers between commas, such as 0,100,500.") from None


def _roles(text: str | None) -> dict[str, str] | None:
    try:
        return None if text is None else dict(part.strip().split("=", 1) for part in text.split(","))
    except ValueError:
        raise InputError(f"--tensors is {text!r}. Give a=NAME,w=NAME,b=NAME.") from None
