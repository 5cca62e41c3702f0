"""Models to train, and to copy."""

from ngraph.cli.recipes import char_lstm, convnet, gpt, logreg, mlp, resnet

RECIPES = tuple(module.RECIPE for module in (logreg, mlp, convnet, resnet, char_lstm, gpt))
