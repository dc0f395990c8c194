"""What every layer shares: scenarios, histories, contracts, results, settings, files and text."""
