"""`SaverFile`, at its legacy import path."""

from ngraph.checkpoint import SaverFile as SaverFile
