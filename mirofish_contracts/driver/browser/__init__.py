"""Steps that use the stack's web UI. Importing them needs neither Playwright nor a browser."""

from mirofish_contracts.driver.browser import acting, matching, watching  # noqa: F401  (they register)
