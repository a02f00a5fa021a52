"""Build the driver once, and each vectorised source once per instruction set and float type."""

import os
import platform
import tempfile
import zlib
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

# Neither -ffast-math, which changes the host process's floating-point mode, nor -march=native.
FLAGS = ["-O3", "-g0", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=fast", "-fno-wrapv"]
INSTRUCTION_SETS = {"baseline": []}
if platform.machine().lower() in ("x86_64", "amd64"):
    INSTRUCTION_SETS["avx2"] = ["-mavx2", "-mfma"]
    INSTRUCTION_SETS["avx512"] = ["-mavx512f", "-mavx512dq", "-mavx512vl", "-mfma", "-mprefer-vector-width=512"]
REALS = {"float32": "float", "float64": "double"}
VECTORISED = ["hbfast/kernels/cython/kernels.pxi", "hbfast/training/solvers/adam_rule.pxi"]
HEADERS = [str(path) for path in Path("hbfast").rglob("*.h")]
THREADED = {"hbfast.kernels.driver.engine", "hbfast.kernels.driver.steps", "hbfast.runtime.openmp"}
FLAGS.append(f"-DCONTRACT_CHECKSUM={zlib.crc32(Path('hbfast/kernels/contract.pxd').read_bytes())}")


def extension(name: str, source: Path, flags: list[str]) -> Extension:
    return Extension(name, [str(source)], include_dirs=["."], depends=HEADERS, extra_compile_args=FLAGS + flags)


def variant(source: Path, isa: str, dtype: str) -> Extension:
    """The module `_<source>_<isa>_<dtype>`, beside its source."""
    name = f"_{source.stem}_{isa}_{dtype}"
    stub = Path("build", "variants", f"{name}.pyx")
    if not stub.exists():
        stub.parent.mkdir(parents=True, exist_ok=True)
        stub.write_text(f'include "{source.as_posix()}"\n')
    # Register tiles exist only once their helpers are inlined and their loops unrolled.
    inline = "-DCYTHON_INLINE=inline __attribute__((always_inline))"
    flags = [*INSTRUCTION_SETS[isa], f"-DHB_REAL={REALS[dtype]}", f"-DHB_{dtype.upper()}", inline]
    return extension(".".join([*source.parent.parts, name]), stub, flags)


class BuildWithOpenMP(build_ext):
    """Give the driver threads if the compiler has OpenMP."""

    def build_extensions(self) -> None:
        if self.has_openmp():
            for module in self.extensions:
                if module.name in THREADED:
                    module.extra_compile_args.append("-fopenmp")
                    module.extra_link_args.append("-fopenmp")
        self.parallel = self.parallel or os.cpu_count()
        super().build_extensions()

    def has_openmp(self) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            probe = Path(folder, "probe.c")
            probe.write_text("#include <omp.h>\nint main(void) { return omp_pause_resource_all(omp_pause_soft); }\n")
            try:
                objects = self.compiler.compile([str(probe)], folder, extra_postargs=["-fopenmp"])
                self.compiler.link_executable(objects, "probe", folder, extra_postargs=["-fopenmp"])
            except (CompileError, LinkError):
                return False
        return True


modules = [extension(".".join(source.with_suffix("").parts), source, []) for source in Path("hbfast").rglob("*.pyx")]
modules += [variant(Path(source), isa, dtype) for source in VECTORISED for isa in INSTRUCTION_SETS for dtype in REALS]

setup(
    cmdclass={"build_ext": BuildWithOpenMP},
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
