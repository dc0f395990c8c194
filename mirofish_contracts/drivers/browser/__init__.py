"""Performs the steps that use the stack's web UI. Playwright is imported only to start Chromium."""
