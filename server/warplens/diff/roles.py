"""What a file may have to do with a compile, by its name."""

import re

from warplens.lazy import lazy_pattern
from warplens.project.files import HEADER_SUFFIXES, HOST_SUFFIXES

SOURCE_SUFFIXES = (".cu", *HOST_SUFFIXES)
_GENERATOR = lazy_pattern(
    r"(?:^|/)(?:CMakeLists\.txt|CMake\w*Presets\.json|(?:GNU)?[Mm]akefile[^/]*|meson\.build|meson[._]options.*|BUILD"
    r"|xmake\.lua|setup\.py|configure\.ac|[^/]*\.(?:cmake|mk|mak|in|am|bazel|bzl)|\.bazelrc)\Z"
)
_HOLDS_FLAGS = lazy_pattern(
    r"(?:^|/)(?:warplens\.toml|compile_commands\.json|compile_flags\.txt|\.clangd|c_cpp_properties\.json|[^/]*\.rsp)\Z"
)
_FOR_PEOPLE = lazy_pattern(
    r"\.(?:md|rst|adoc|tex|bib|html|css|pdf|png|jpe?g|gif|svg|ico|webp|mp4|ipynb)\Z"
    r"|(?:^|/)(?:LICENSE|COPYING|NOTICE|AUTHORS|README|CHANGELOG|CODEOWNERS|\.git[a-z]+|\.clang-\w+)(?:\.txt)?\Z",
    re.IGNORECASE,
)
_OF_OTHER_TOOLS = lazy_pattern(
    r"\.(?:pyi?|sh|bat|ps1|js|ts|rs|go|java|jl|lua|f90|ya?ml|json|toml|ini|lock|txt|csv|log|bin|dat|np[yz]|pt|o|a|so"
    r"|ptx|cubin|sarif|xml|patch|cff|typed|sbatch|slurm|dockerfile|dockerignore|editorconfig|flake8|coveragerc)\Z"
    r"|(?:^|/)(?:Dockerfile[^/]*|Doxyfile|Jenkinsfile|VERSION)\Z|^\.(?:github|gitlab|devcontainer)/",
    re.IGNORECASE,
)


def is_code(name: str) -> bool:
    return name.lower().endswith((*SOURCE_SUFFIXES, *HEADER_SUFFIXES))


def is_generator(name: str) -> bool:
    """A file from which a build system makes its commands."""
    return _GENERATOR.search(name) is not None


def is_build_file(name: str) -> bool:
    return is_generator(name) or _HOLDS_FLAGS.search(name) is not None


def is_for_people(name: str) -> bool:
    return _FOR_PEOPLE.search(name) is not None


def is_of_other_tools(name: str) -> bool:
    """Scripts and data, which bear on flags only if a build file names them."""
    return _OF_OTHER_TOOLS.search(name) is not None
