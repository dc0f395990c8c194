"""What a stack did in a history, in a form that is the same from run to run.

`outputs` lists it in full, for the behaviour diff. `claims` condenses it, for baselines.
"""
