"""The one reader: a file's bytes in, losses and weights out. docs/files.md states its rules.

`formats` opens a file as a `table.Table`, `columns` picks among its columns, and `reader` takes
their numbers. Text has the most steps: `layout` finds the table, `delimited` splits it, and `cells`
converts it. Names are imported on first use, so that a command's help can list the options at once.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
