"""Stage 5: measures the model of time's constants, each with a module that does little else."""

import dataclasses
import os
from collections.abc import Iterator, Mapping, Sequence

from gpu_check.common import BIN, Row, Settings, describe_exit, failed, rows_in, run, tell

SUM = "sum { ROOT c = add(f32[] parameter(0), f32[] parameter(1)) }"


@dataclasses.dataclass(frozen=True)
class Probe:
    name: str
    hlo: str
    unit: str
    # A unit that starts with "ns" is a time for each of so many, and any other a rate of them.
    # Zero stands for the plan's launches.
    count: float
    compile_flags: Sequence[str] = ()
    run_flags: Sequence[str] = ()
    variables: Mapping[str, str] = dataclasses.field(default_factory=dict)


def launches(count: int) -> Iterator[Probe]:
    """Scans do not fuse with each other."""
    scan = "reduce-window(x{}, zero), window={{size=32 pad=31_0}}, to_apply=sum"
    steps = "\n".join(f"x{i + 1} = {scan.format(i)}" for i in range(count))
    hlo = f"{SUM} ENTRY main {{ x0 = f32[32] parameter(0) zero = f32[] constant(0) {steps} }}"
    late, early = ({"HLOD_EARLY_LAUNCH": on} for on in "01")
    unit = "ns a launch"
    yield Probe("launch by itself", hlo, unit, 0, run_flags=["--no-graphs"], variables=late)
    yield Probe("launch in a graph", hlo, unit, 0, variables=late)
    yield Probe("launch in a graph, early", hlo, unit, 0, variables=early)


def loops(trips: int) -> Iterator[Probe]:
    bodies = {
        "loop of one multiply-add in a thread": ("f32[1]", "y = add(multiply(x, x), x)"),
        "loop of one sum across a block": (
            "f32[1024]",
            "s = reduce(x, f32[] constant(0)), dimensions={0}, to_apply=sum "
            "all = f32[1024] broadcast(s), dimensions={} y = minimum(x, all)",
        ),
    }
    for name, (shape, body) in bodies.items():
        state = f"state = (s32[], {shape}) parameter(0) i = get-tuple-element(state), index=0"
        hlo = f"""{SUM}
            more {{ {state} ROOT c = compare(i, s32[] constant({trips})), direction=LT }}
            body {{ {state} x = get-tuple-element(state), index=1 {body}
                    ROOT next = tuple(add(i, s32[] constant(1)), y) }}
            ENTRY main {{ start = tuple(s32[] constant(0), {shape} parameter(0))
                          ROOT loop = while(start), condition=more, body=body }}"""
        yield Probe(name, hlo, "ns an iteration", trips)


def bandwidths(sides: Mapping[str, int]) -> Iterator[Probe]:
    for place, side in sides.items():
        x, gigabytes = f"x = f32[{side},{side}] parameter(0)", 4 * side * side / 1e9
        total = "y = reduce(x, f32[] constant(0)), dimensions={1}, to_apply=sum"
        yield Probe(f"read and write {place}", f"{x} y = negate(x)", "GB/s", 2 * gigabytes)
        yield Probe(f"read {place}", f"{SUM} ENTRY main {{ {x} {total} }}", "GB/s", gigabytes)


def instructions(elements: int) -> Iterator[Probe]:
    """Arrays that stay in the cache, and a long polynomial of each element."""
    steps = 64
    chain = " ".join(f"y{i + 1} = add(multiply(y{i}, x), x)" for i in range(steps))
    for kind in "f32", "f64":
        hlo = f"x = {kind}[{elements}] parameter(0) y0 = negate(x) {chain}"
        yield Probe(f"multiply-adds in {kind}", hlo, "T/s", steps * elements / 1e12)


def round_trips(trips: int, sizes: Mapping[str, int]) -> Iterator[Probe]:
    """Each load's place comes from the one before."""
    for place, size in sizes.items():
        table = f"u32[{size}]"
        state = (
            f"state = (u32[], u32[], {table}) parameter(0) i = get-tuple-element(state), index=0"
        )
        hlo = f"""
            more {{ {state} ROOT c = compare(i, u32[] constant({trips})), direction=LT }}
            body {{ {state} at = get-tuple-element(state), index=1
                    table = get-tuple-element(state), index=2
                    found = u32[1] dynamic-slice(table, at), dynamic_slice_sizes={{1}}
                    far = multiply(add(u32[] reshape(found), i), u32[] constant(2654435761))
                    next = remainder(far, u32[] constant({size}))
                    ROOT all = tuple(add(i, u32[] constant(1)), next, table) }}
            ENTRY main {{ zero = u32[] constant(0)
                          start = tuple(zero, zero, {table} parameter(0))
                          loop = while(start), condition=more, body=body
                          ROOT at = get-tuple-element(loop), index=1 }}"""
        yield Probe(f"round trip {place}", hlo, "ns a load", trips)


def host_turn() -> Probe:
    hlo = f"""{SUM}
        scan {{ ROOT y = reduce-window(f32[32] parameter(0), f32[] constant(0)),
                    window={{size=32 pad=31_0}}, to_apply=sum }}
        flip {{ ROOT y = negate(f32[32] parameter(0)) }}
        ENTRY main {{ x = f32[32] parameter(0)
                      ROOT y = f32[32] conditional(pred[] parameter(1), x, x),
                          true_computation=scan, false_computation=flip }}"""
    by_host = {"HLOD_CONDITIONAL_NODES": "0"}
    return Probe("branch that the host takes", hlo, "ns a branch", 1, variables=by_host)


def atomics(updates: int) -> Iterator[Probe]:
    """An f32 sum is one instruction, and a product a loop of compare-and-swap."""
    for operation, places in (
        *(("add", places) for places in (1, 32, 1024, updates)),
        *(("multiply", places) for places in (max(1, updates // 256), updates)),
    ):
        hlo = f"""
            combine {{ ROOT c = {operation}(f32[] parameter(0), f32[] parameter(1)) }}
            ENTRY main {{
              odd = u32[{updates}] broadcast(u32[] constant(2654435761)), dimensions={{}}
              size = u32[{updates}] broadcast(u32[] constant({places})), dimensions={{}}
              i = u32[{updates}] iota(), iota_dimension=0
              at = remainder(multiply(i, odd), size)
              ROOT y = scatter(f32[{places}] parameter(0), at, f32[{updates}] parameter(1)),
                  to_apply=combine, update_window_dims={{}}, inserted_window_dims={{0}},
                  scatter_dims_to_operand_dims={{0}}, index_vector_dim=1
            }}"""
        yield Probe(f"atomic {operation} on {places} places", hlo, "G updates/s", updates / 1e9)


def product(operands: str, result: str, m: int, side: int) -> str:
    return (
        f"a = {operands}[{m},{side}] parameter(0) b = {operands}[{side},{side}] parameter(1) "
        f"c = {result}[{m},{side}] dot(a, b), "
        "lhs_contracting_dims={1}, rhs_contracting_dims={1}"
    )


def products(side: int) -> Iterator[Probe]:
    kinds: dict[str, tuple[str, str, list[str]]] = {
        "bf16": ("bf16", "bf16", []),
        "tf32": ("f32", "f32", []),
        "f32": ("f32", "f32", ["--precision=highest"]),
        "s8": ("s8", "s32", []),
    }
    for kind, (operands, result, flags) in kinds.items():
        hlo, work = product(operands, result, side, side), 2 * side**3 / 1e12
        yield Probe(f"product of {kind}, cuBLASLt", hlo, "TFLOP/s", work, flags)
        yield Probe(
            f"product of {kind}, generated", hlo, "TFLOP/s", work, [*flags, "--no-libraries"]
        )
    skinny = product("bf16", "bf16", 8, 2 * side)
    yield Probe("product of 8 rows of bf16", skinny, "GB/s", 2 * (2 * side) ** 2 / 1e9)


def all_probes(small: bool) -> list[Probe]:
    return [
        *launches(4 if small else 200),
        *bandwidths({"in L2": 32 if small else 1448, "in memory": 64 if small else 8192}),
        *instructions(256 if small else 1 << 20),
        *round_trips(
            20 if small else 2000,
            {"to L2": 101 if small else 1_000_003, "to memory": 1009 if small else 100_000_007},
        ),
        host_turn(),
        *products(32 if small else 4096),
        *atomics(512 if small else 1 << 20),
        *loops(20 if small else 10_000),
    ]


def measure(probe: Probe, settings: Settings) -> Row:
    artifact = settings.scratch / "probe.hlox"
    compiling = [BIN / "hloc", "compile", "-", "-o", artifact, "--json", *probe.compile_flags]
    status, said = run(compiling, input=probe.hlo.encode())
    if status != 0:
        return failed(said)
    compiled = rows_in(said)[-1]
    count = probe.count or compiled["launches"]

    running = [BIN / "hlo-run", artifact, "--device", settings.device, "--json", *probe.run_flags]
    running += ["--repeat", 2 if settings.small else 51]
    status, said = run(running, settings.patience, env={**os.environ, **probe.variables})
    if status != 0:
        return failed(f"{describe_exit(status)} {said}")
    microseconds = rows_in(said)[-1]["run_us"]
    is_time = probe.unit.startswith("ns")
    value = 1e3 * microseconds / count if is_time else 1e6 * count / microseconds
    times = {"run_us": microseconds, "estimated_us": compiled["estimated_us"]}
    return {"status": "passed", "value": value, "unit": probe.unit, **times}


def measure_constants(settings: Settings) -> None:
    for probe in all_probes(settings.small):
        if probe.name.startswith(settings.only):
            tell({"name": probe.name, **measure(probe, settings)})
