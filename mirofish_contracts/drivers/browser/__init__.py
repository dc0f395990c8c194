"""Steps that use the stack's web UI. Importing them needs neither Playwright nor a browser."""

from mirofish_contracts.drivers.browser import (
    api_agreement,  # noqa: F401  (they register)
    page_content,  # noqa: F401  (they register)
    run_controls,  # noqa: F401  (they register)
)
