"""Reads compiled kernels for what no test without a card can see. Run by scripts/check-kernels."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

WIDE_ACCESS = re.compile(r"\b(LDG|STG)\.\S*128")
# An atomic addition may also be a loop around a compare-and-swap, just after a plain addition.
FLOAT_ATOMIC = re.compile(
    r"\b(RED|ATOM|UBLKRED)[GS]?\.\S*(F16|F32|F64|SPIN)|\bUTMAREDG"
    r"|\b(HADD2|HFMA2|FADD|DADD)\b.*\n(.*\n){0,12}.*\bATOM[GS]?\.\S*CAS"
)
TENSOR_CORE = re.compile(r"\bHG?MMA")


def output_of(*command: str | Path, **options: object) -> str:
    return str(subprocess.check_output(command, text=True, **options))  # type: ignore[call-overload]


def demangled(names: list[str]) -> list[str]:
    return output_of("c++filt", input="\n".join(names)).splitlines()


def without_parameters(signature: str) -> str:
    """The host's compiler and the device's spell some of their types differently."""
    depth = 0
    for at in reversed(range(len(signature))):
        depth += {")": 1, "(": -1}.get(signature[at], 0)
        if depth == 0:
            return signature[:at]
    return signature


def machine_code(file: Path, *flags: str) -> dict[str, str]:
    """By the name of each function."""
    parts = re.split(r"\n\s*Function : (\S+)", output_of("cuobjdump", "-sass", *flags, file))
    names = map(without_parameters, demangled(parts[1::2]))
    return dict(zip(names, parts[2::2], strict=True))


def spills(library: Path, scratch: Path) -> Iterator[str]:
    """Later cards get their code from the PTX, as sm_120 does. The build has checked its own."""
    output_of("cuobjdump", "--extract-ptx", "all", library, cwd=scratch)

    def compile_for_sm_120(ptx: Path) -> str:
        command = ("ptxas", "--verbose", "--gpu-name=sm_120", "--output-file", os.devnull, ptx)
        return output_of(*command, stderr=subprocess.STDOUT)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        log = "".join(pool.map(compile_for_sm_120, scratch.glob("*.ptx")))
    found = re.findall(r"properties for (\S+)\n.* (\d+) bytes spill stores", log)
    print(f"{len(found)} functions compiled for sm_120")
    if not found:
        yield "the library has no PTX"
    for name, size in found:
        if int(size) > 0:
            yield f"spills {size} bytes on sm_120: {demangled([name])[0]}"


def faults_in_steps(build: Path, library: Path) -> Iterator[str]:
    program = build / "tests/stretto_list_launches"
    symbols = re.findall(r"^(\w+) . (.*)", output_of("nm", "--demangle", program), re.MULTILINE)
    name_at = {int(address, 16): name for address, name in symbols}
    code = machine_code(library, "-arch", "sm_90")
    if not any(FLOAT_ATOMIC.search(text) for text in code.values()):
        yield "not even scatter_add has a floating-point atomic, so the pattern must be wrong"
    heavy, ordered = set(), set()
    for line in output_of(program).splitlines():
        model, deterministic, address, share = line.split()
        name = without_parameters(name_at[int(address)])
        if deterministic == "1":
            ordered.add(name)
            if FLOAT_ATOMIC.search(code[name]):
                yield f"adds atomically in a deterministic step of {model}: {name}"
        elif float(share) > 0.01:
            heavy.add(name)
            if not WIDE_ACCESS.search(code[name]):
                yield f"moves {float(share):.1%} of {model}'s bytes with no 128-bit access: {name}"
    print(f"{len(heavy)} functions move over 1% of a step's bytes")
    print(f"{len(ordered)} functions run in deterministic steps")


def attention_code(build: Path, test_case: str, folder: Path) -> list[str]:
    """What cuDNN compiles while that case runs."""
    folder.mkdir()
    path = f"{build}/tests/driver:{os.environ.get('LD_LIBRARY_PATH', '')}"
    environment = os.environ | {"STRETTO_CUBIN_DIR": str(folder), "LD_LIBRARY_PATH": path}
    output_of(build / "tests/stretto_cudnn_tests", f"--test-case={test_case}", env=environment)
    return [output_of("cuobjdump", "-sass", cubin) for cubin in folder.iterdir()]


def faults_in_attention(build: Path, scratch: Path) -> Iterator[str]:
    deterministic = attention_code(build, "*deterministic plans", scratch / "deterministic")
    print(f"{len(deterministic)} modules of deterministic attention")
    if not deterministic or not all(TENSOR_CORE.search(text) for text in deterministic):
        yield "a deterministic plan of attention has no instruction for tensor cores"
    if any(FLOAT_ATOMIC.search(text) for text in deterministic):
        yield "a deterministic plan of attention adds atomically"
    usual = attention_code(build, "a hundred lengths*", scratch / "usual")
    if not any(FLOAT_ATOMIC.search(text) for text in usual):
        yield "no other plan of attention adds atomically, so the pattern may be wrong"


def main() -> None:
    build = Path(sys.argv[1]).resolve()
    library = build / "cuda/libstretto_cuda.a"
    with tempfile.TemporaryDirectory() as folder:
        faults = [
            *spills(library, Path(folder)),
            *faults_in_steps(build, library),
            *faults_in_attention(build, Path(folder)),
        ]
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
