"""Why there is no code to show."""

from collections.abc import Iterable

from warplens.analysis.result import Analysis, Result


def why_no_code(analysis: Analysis, results: Iterable[Result]) -> str:
    """Of kernels that have none, in words that follow their name."""
    results = list(results)
    made = [analysis.artifacts.get(each.variant) for each in results]
    if not all(each and each.has_ptx for each in made):
        return f"{next((each.name for each in analysis.includers), 'the file')} doesn't compile"
    items = [each.kernel.item for each in results if each.kernel]
    if any(item.is_template for item in items):
        return "a template needs a launch or an INSTANCE line"
    if any(item.name.endswith(")") for item in items):
        return "the macro makes no kernel here"
    return "left out by the preprocessor" if items else "the file defines no kernel"
