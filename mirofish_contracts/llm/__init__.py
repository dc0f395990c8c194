"""The scripted model: it recognises each stage, answers it, and keeps a ledger."""
