from pathlib import Path

from spack.package import CMakePackage, CudaPackage, depends_on, license, requires, version


class Gpuseat(CMakePackage, CudaPackage):  # type: ignore[misc]
    """Gives each process of a job its GPU, cores and memory."""

    # The checkout that holds this recipe.
    git = Path(__file__).resolve().parents[4].as_uri()

    license("Apache-2.0")
    version("main", branch="main")
    requires("platform=linux")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("cmake@3.22:", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("fmt@8:", type="build")
    depends_on("nlohmann-json@3.9:", type="build")
    depends_on("tomlplusplus@3:", type="build")
    depends_on("hwloc@2.1:")
    depends_on("libcsv")
    depends_on("ncurses")
    depends_on("pcre2+jit")

    def cmake_args(self) -> list[str]:
        arguments = [self.define_from_variant("GPUSEAT_CUDA", "cuda"), self.define("GPUSEAT_EXAMPLES", False)]
        if self.spec.satisfies("+cuda") and not self.spec.satisfies("cuda_arch=none"):
            arguments.append(self.define("CMAKE_CUDA_ARCHITECTURES", self.spec.variants["cuda_arch"].value))
        return arguments
