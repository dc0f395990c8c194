"""What is checked once, before any worker starts."""

from mirofish_contracts.explore.control import TINY, require_our_provider
from mirofish_contracts.explore.lab import Lab
from mirofish_contracts.model.errors import InputError, SetupError
from mirofish_contracts.model.results import StackInfo
from mirofish_contracts.model.settings import Settings
from mirofish_contracts.stack.base import Stack
from mirofish_contracts.stack.checkout import find_checkout


def identify_stack(settings: Settings) -> StackInfo:
    if settings.stack_url:
        return StackInfo(kind="running", name=settings.stack_url)
    if not settings.stack:
        return StackInfo(defects=sorted(settings.defects))
    checkout = find_checkout(settings)
    if settings.report_dir.resolve() == checkout.path:
        raise InputError("--report-dir is the checkout itself. Name a folder for the reports.")
    commit, modified = checkout.commit()
    return StackInfo(kind="checkout", name=checkout.path.name, commit=commit, modified=modified)


def prove_running_stack(settings: Settings) -> None:
    """Makes sure, with one tiny upload, that someone's own stack will not spend their money."""
    lab = Lab(settings)
    stack = Stack(settings, settings.stack_url or "")
    try:
        if stack.health(settings.timing.request) is None:
            raise SetupError(
                f"Nothing answers at {stack.url}/health. Start the stack, and pass --stack the "
                "backend's address."
            )
        require_our_provider(lab.run(TINY))
    finally:
        stack.close()
        lab.close()
