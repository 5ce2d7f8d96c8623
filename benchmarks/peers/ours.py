"""meanfield's side of each comparison, run and timed as the peers are."""

import time
from dataclasses import replace

import numpy as np
from job import best_seconds, race_stages, read_job, write_answer

import meanfield as mf
from meanfield.model.builtins import ring
from meanfield.neurons.skeleton import skeleton
from meanfield.solvers.clouds.flow import Flow
from meanfield.solvers.fem.adapt.meshes.prescribed import uniform_grid
from meanfield.solvers.fem.integrators import Iterate
from meanfield.solvers.fem.operator.stage import Blend
from meanfield.solvers.fem.stepper import Controls, DensityStepper
from meanfield.stepping.context import Context

VERSION = f"meanfield {mf.__version__}"
SKELETON_ACCURACY = 1e-6
PLAIN = mf.Scheme(slowing=False, damping=False, soft_walls=False, frozen_cells=False, filtering=False)


def started_stepper(problem, job, accuracy):
    """On the job's uniform mesh, with every cell updated and none slowed."""
    grid = uniform_grid(job.box, job.cells, job.degree)
    if job.triangles:
        grid = replace(grid, cell="triangle", cells=grid.cells[:, [0, 1, 3, 0, 2, 3]].reshape(-1, 3))
    states = skeleton(problem.features, job.box, problem.initial.draw(1024, 0), SKELETON_ACCURACY)
    stepper = DensityStepper(problem, grid, Controls(PLAIN, accuracy, skeleton=states), Context())
    stepper.start()
    return stepper


def stages(problem, job):
    stepper = started_stepper(problem, job, 1.0)
    stepper.advance(1e-12)  # counts the unknowns that are updated
    pair = [Iterate(stepper.space.zeros(), stepper.output), Iterate(stepper.u, stepper.output)]

    def stage(value, dt):
        out, source = pair
        source.output = value.copy()  # or the stepper would see that it has this velocity already
        stepper.stage(out, source, source, Blend(dt))
        pair.reverse()
        return out.output

    drive, moments = stepper.drive, stepper.operator.moments
    parts = {
        "transport": lambda: stepper.operator.apply(pair[0].u, pair[1].u, pair[1].u, Blend(0.0)),
        "velocity": lambda: stepper.coupling.drive(drive),
        "V": lambda: stepper.coupling.output(moments),
    }
    race_stages(job, stepper.output, stage, stepper.state.updated, VERSION, **parts)


def particles(problem, job):
    width, theta = job.theta.shape[1], job.theta
    process = mf.Process.from_arrays(problem.process.P, problem.process.r, job.x[:, None], gamma=problem.process.gamma)
    flow = Flow(problem.replace(process=process), np.full(width, 1 / width))
    start = flow(theta)[1]
    for _ in range(job.steps):
        theta = theta + job.dt * flow(theta)[0]
    end = flow(theta)[1]
    write_answer(
        start=start,
        end=end,
        seconds=best_seconds(lambda: flow(theta), job.patience),
        work=width * len(start),
        version=VERSION,
    )


def uniform(problem, job):
    """The whole problem at the plain CFL limit, for its error and its count of stages."""
    stepper, values = started_stepper(problem, job, job.tolerance / 10), []
    for stop in problem.times:
        while stepper.time < stop:
            stepper.advance(stop)
        values.append(stepper.output)
    write_answer(value=values, stages=stepper.state.stages, version=VERSION)


def solve(problem, job):
    mf.solve(problem.replace(times=[0, 1], tolerance=1e-2), "fem", threads=1)  # loads the compiled code
    start = time.perf_counter()
    result = mf.solve(problem.replace(tolerance=job.tolerance), "fem", threads=1)
    write_answer(value=result.value, seconds=time.perf_counter() - start, status=result.status, version=VERSION)


job = read_job()
problem = mf.Problem.from_file(job.path, getattr(job, "settings", "").split())
if job.states != problem.process.size:
    problem = problem.replace(process=ring(job.states, problem.process.gamma))
{task.__name__: task for task in (stages, particles, uniform, solve)}[job.task](problem, job)
