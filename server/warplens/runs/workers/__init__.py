"""What runs on the ranks. These modules import nothing else of warplens, and need only Python 3.9.

The launcher starts `rank` on every rank, and that starts one worker, such as `pytest_worker`. A worker offers its
tests, is given a plan, and reports on each test through `channel`.
"""
