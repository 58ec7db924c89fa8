"""The parts of run.py, which need only the standard library until they draw.

A case is one point of a table, and a suite is the cases behind one goal. A job is a set of
processes that runs many cases. A contender is named library[/variant][:memory], as in
nccl/16:registered, and reports one series of samples for each aspect of a case.
"""
