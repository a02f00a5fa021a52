"""Build the driver once, and each vectorised source once per instruction set and float type."""

import os
import sysconfig
import zlib
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

# These undo -ffast-math in CFLAGS, which would change the host process's floating-point mode and hide NaN.
LINK_FLAGS = ["-O3", "-fno-fast-math", "-pthread"]
FLAGS = [*LINK_FLAGS, "-g0", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=fast", "-fno-wrapv"]
MACHINE = sysconfig.get_platform().rpartition("-")[2]  # the target's, in a cross-build
# Each has the bytes in a vector, and how many rows of a factor, dimensions or outputs share a register tile.
# They are not left to the compiler's macros, which CFLAGS such as -march=native would change.
INSTRUCTION_SETS = {"baseline": (16, 4 if MACHINE in ("aarch64", "arm64") else 2, [])}
if MACHINE == "x86_64":
    INSTRUCTION_SETS["avx2"] = 32, 3, ["-mavx2", "-mfma"]
    INSTRUCTION_SETS["avx512"] = 64, 4, ["-mavx512f", "-mavx512dq", "-mavx512vl", "-mfma", "-mprefer-vector-width=512"]
REALS = {"float32": "float", "float64": "double"}
VECTORISED = ["hbfast/kernels/cython/kernels.pxi", "hbfast/training/solvers/adam_rule.pxi"]
HEADERS = [str(path) for path in Path("hbfast").rglob("*.h")]
FLAGS.append(f"-DCONTRACT_CHECKSUM={zlib.crc32(Path('hbfast/kernels/contract.pxd').read_bytes())}")


def extension(name: str, source: Path, flags: list[str]) -> Extension:
    options = {"extra_compile_args": FLAGS + flags, "extra_link_args": LINK_FLAGS}
    return Extension(name, [str(source)], include_dirs=["."], depends=HEADERS, **options)


def variant(source: Path, isa: str, dtype: str) -> Extension:
    """The module `_<source>_<isa>_<dtype>`, beside its source."""
    name = f"_{source.stem}_{isa}_{dtype}"
    stub = Path("build", "variants", f"{name}.pyx")
    if not stub.exists():
        stub.parent.mkdir(parents=True, exist_ok=True)
        stub.write_text(f'include "{source.as_posix()}"\n')
    # Register tiles exist only once their helpers are inlined and their loops unrolled.
    inline = "-DCYTHON_INLINE=inline __attribute__((always_inline))"
    width, panel, flags = INSTRUCTION_SETS[isa]
    macros = [f"VECTOR_BYTES={width}", f"PANEL={panel}", f"HB_REAL={REALS[dtype]}", f"HB_{dtype.upper()}"]
    return extension(".".join([*source.parent.parts, name]), stub, [*flags, inline, *(f"-D{each}" for each in macros)])


modules = [extension(".".join(source.with_suffix("").parts), source, []) for source in Path("hbfast").rglob("*.pyx")]
modules += [variant(Path(source), isa, dtype) for source in VECTORISED for isa in INSTRUCTION_SETS for dtype in REALS]

setup(
    options={"build_ext": {"parallel": os.cpu_count()}},
    ext_modules=cythonize(
        modules,
        build_dir="build/cython",
        include_path=["."],
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "cdivision": True,
            "auto_pickle": False,
        },
    ),
)
