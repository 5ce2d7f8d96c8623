"""The keys of a problem file and their types. Defaults and ranges belong to the classes that the sections build."""

import reprlib
from typing import Any, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from meanfield.errors import InputError
from meanfield.model.messages import suggestion


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True)


class _Process(_Section):
    transitions: str | None = None
    states: str | None = None
    arrays: str | None = None
    data: str | None = None
    actions: str | None = None
    layout: str | None = None
    builtin: str | None = None
    gymnasium: str | None = None
    options: dict[str, Any] | None = None
    gamma: float | None = None
    policy: str | None = None


class _Network(_Section):
    activation: str | None = None
    bias: bool | None = None
    alpha: float | None = None
    width: float | None = None
    output_bias: bool | None = None
    layers: int | None = None
    parametrisation: str | None = None


class _Law(_Section):
    mean: list[float] | None = None
    std: list[float] | None = None
    low: list[float] | None = None
    high: list[float] | None = None


class _Component(_Law):
    weight: float | None = None


class _Initial(_Law):
    components: list[_Component] | None = None
    law: str | None = None
    width: int | None = None
    output_bias: float | None = None


class _Learning(_Section):
    rule: str | None = None
    lambda_: float | None = Field(None, alias="lambda")
    entropy: float | None = None
    target_period: float | None = None
    noise: float | None = None
    decay: float | None = None
    output_rate: float | None = None
    inner_rate: float | None = None
    output_bias_rate: float | None = None
    output_bias_decay: float | None = None


class _Solve(_Section):
    times: list[float]
    tolerance: float | None = None
    budget: float | None = None
    density_tolerance: float | None = None


class _Scheme(_Section):
    slowing: bool | None = None
    damping: bool | None = None
    soft_walls: bool | None = None
    filtering: bool | None = None
    frozen_cells: bool | None = None


class _Mesh(_Section):
    box: list[list[float]] | None = None
    cells: list[int] | None = None
    degree: int | None = None
    file: str | None = None
    scheme: _Scheme | None = None


class _Particles(_Section):
    width: int | None = None
    seed: int | None = None
    doubled: bool | None = None
    step: float | None = None
    batch: int | None = None
    sampling: str | None = None


class _File(_Section):
    process: _Process
    network: _Network | None = None
    initial: _Initial
    learning: _Learning | None = None
    solve: _Solve
    mesh: _Mesh | None = None
    particles: _Particles | None = None


def checked(document: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Every section of the file, with the keys that it gives."""
    try:
        sections = _File.model_validate(document).model_dump(by_alias=True, exclude_none=True)
    except ValidationError as error:
        # A misspelt key also shows as a missing one, and the misspelling is the cause.
        raise InputError(
            _explained(min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden"))
        ) from None
    return {name: sections.get(name, {}) for name in _File.model_fields}


def _explained(fault: Any) -> str:
    *parents, last = place = fault["loc"]
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in place)[1:]
    if fault["type"] == "missing":
        return f"{key} is missing. Add it." if parents else f"The section [{key}] is missing. Add it."
    if fault["type"] == "model_type":
        return f"{key} is {reprlib.repr(fault['input'])}. Make it a section, with its keys under it."
    if fault["type"] != "extra_forbidden":
        return f"{key} is {reprlib.repr(fault['input'])}. {fault['msg'].replace('Input should be', 'Give')}."
    model: Any = _File
    for part in parents:
        model = model if isinstance(part, int) else _keys(model)[part]
    homes = [f"[{name}]" for name, section in _keys(_File).items() if last in _keys(section)]
    hint = f"It belongs in {' or '.join(homes)}." if homes else suggestion(last, _keys(model))
    return f"{key} is not a known key. {hint}"


def _keys(model: Any) -> dict[str, Any]:
    """Each key of a section, with the innermost type of its value."""

    def innermost(annotation: Any) -> Any:
        return innermost(get_args(annotation)[0]) if get_args(annotation) else annotation

    return {field.alias or name: innermost(field.annotation) for name, field in model.model_fields.items()}
