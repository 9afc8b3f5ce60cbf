"""Builds the Cython kernels. Everything else about the package is in pyproject.toml.

FASTREC_OPENMP=0          build serial kernels
FASTREC_VARIANTS=a,b      build only these instruction sets
FASTREC_SANITIZE=1        add bounds checks and the address and undefined-behavior sanitizers
"""

import os
import sys
import sysconfig
import tempfile
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError

PACKAGE = "fastrec._kernels"
KERNEL_DIRECTORY = Path("fastrec/_kernels")
INCLUDE_DIRECTORY = KERNEL_DIRECTORY / "include"
SCALAR_MODULES = {"runtime", "arrow", "sparse", "encoding", "trainsets", "testsets", "transitions"}
SHARED_MODULE = f"{PACKAGE}._cython"
SANITIZE = os.environ.get("FASTREC_SANITIZE") == "1"
SANITIZER_FLAGS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-O1", "-g1"]
SANITIZER_FLAGS += ["-Wno-maybe-uninitialized"]  # false positives in bounds-check error paths

# None of these reorders a sum. FMA contraction is explicit so that all loops round identically.
GNU_FLAGS = ["-O3", "-g0", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=fast"]
GNU_FLAGS += ["-Wno-unused-function"]
AVX2_FLAGS = ["-mavx2", "-mfma", "-mbmi", "-mbmi2"]
AVX512_FLAGS = [*AVX2_FLAGS, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"]
AVX512_FLAGS += ["-mavx512vnni"]
VARIANT_FLAGS = {"baseline": [], "avx2": AVX2_FLAGS, "avx512": AVX512_FLAGS}

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": SANITIZE,
    "initializedcheck": SANITIZE,
    "wraparound": False,
    "cdivision": True,
    "auto_pickle": False,
    "freethreading_compatible": True,
}


def list_variants():
    if os.environ.get("FASTREC_VARIANTS"):
        names = os.environ["FASTREC_VARIANTS"].replace(",", " ").split()
        if not names or not set(names) <= set(VARIANT_FLAGS):
            sys.exit(f"FASTREC_VARIANTS must be a subset of {list(VARIANT_FLAGS)}, not {names}")
        return list(dict.fromkeys(names))
    target = os.environ.get("ARCHFLAGS") or sysconfig.get_platform()
    return list(VARIANT_FLAGS) if "x86_64" in target and "arm64" not in target else ["baseline"]


def make_extension(name, source, flags=()):
    return Extension(
        name,
        [source.as_posix()],
        include_dirs=[INCLUDE_DIRECTORY.as_posix()],
        depends=[(INCLUDE_DIRECTORY / "vector.h").as_posix()],
        extra_compile_args=list(flags),
    )


def cythonize_extensions():
    """Return the extensions: one per instruction set for a vectorized source, such as sgd_avx2."""
    sources = sorted(KERNEL_DIRECTORY.glob("*.pyx"))
    build_root = Path("build", "sanitized" if SANITIZE else "generated")
    build_root.mkdir(parents=True, exist_ok=True)
    groups = {
        "scalar": [
            make_extension(f"{PACKAGE}.{source.stem}", source)
            for source in sources
            if source.stem in SCALAR_MODULES
        ]
    }
    groups["scalar"].append(make_extension("fastrec.capi", Path("fastrec/capi.pyx")))
    groups["scalar"].append(Extension(SHARED_MODULE, [(build_root / "_cython.c").as_posix()]))
    for variant in list_variants():
        groups[variant] = [
            make_extension(f"{PACKAGE}.{source.stem}_{variant}", source, VARIANT_FLAGS[variant])
            for source in sources
            if source.stem not in SCALAR_MODULES
        ]
    return [
        module
        for name, group in groups.items()
        for module in cythonize(
            group,
            build_dir=(build_root / name).as_posix(),
            include_path=[".", INCLUDE_DIRECTORY.as_posix()],
            compiler_directives=DIRECTIVES,
            shared_utility_qualified_name=SHARED_MODULE,
            quiet=True,
        )
    ]


class BuildKernels(build_ext):
    def run(self):
        # Stale modules from a build with other settings would be considered current and packaged.
        if not self.inplace:
            for module in Path(self.build_lib).rglob("*" + sysconfig.get_config_var("EXT_SUFFIX")):
                module.unlink()
        super().run()

    def build_extensions(self):
        self.parallel = self.parallel or os.cpu_count()
        is_msvc = self.compiler.compiler_type == "msvc"
        flags = ["/O2"] if is_msvc else GNU_FLAGS
        compile_flags, link_flags = self.detect_openmp_flags(is_msvc)
        sanitizer_flags = SANITIZER_FLAGS if SANITIZE else []
        for module in self.extensions:
            module.extra_compile_args += flags + compile_flags + sanitizer_flags
            module.extra_link_args += link_flags + sanitizer_flags
        super().build_extensions()

    def detect_openmp_flags(self, is_msvc):
        """Return OpenMP's (compile, link) flags; both empty if a test program fails to build."""
        if os.environ.get("FASTREC_OPENMP") == "0":
            return [], []
        if is_msvc:
            return ["/openmp"], []
        flags = ["-fopenmp"], ["-fopenmp"]
        if sys.platform == "darwin":
            # Apple's Clang does not include libomp, and Homebrew's is not on the search paths.
            libomp = Path(os.environ.get("HOMEBREW_PREFIX", "/opt/homebrew"), "opt/libomp")
            flags = (
                ["-Xpreprocessor", "-fopenmp", f"-I{libomp}/include"],
                [f"-L{libomp}/lib", "-lomp"],
            )
        with tempfile.TemporaryDirectory() as directory:
            probe = Path(directory, "probe.c")
            probe.write_text(
                "#include <omp.h>\nint probe(void) { return omp_get_max_threads(); }\n"
            )
            try:
                objects = self.compiler.compile([str(probe)], directory, extra_postargs=flags[0])
                self.compiler.link_shared_lib(objects, "probe", directory, extra_postargs=flags[1])
            except CCompilerError:
                self.warn("OpenMP was not found: the kernels will run on one thread")
                return [], []
        return flags


if __name__ == "__main__":
    setup(ext_modules=cythonize_extensions(), cmdclass={"build_ext": BuildKernels})
