"""Public data sets. Each reads its files from `path`, and fetches only those that are absent."""

from ngraph.frontends.neon.data.images import CIFAR10, CIFAR100, MNIST
from ngraph.frontends.neon.data.speech import Librispeech
from ngraph.frontends.neon.data.text import IMDB, PTB, Shakespeare

__all__ = ["CIFAR10", "CIFAR100", "IMDB", "MNIST", "PTB", "Librispeech", "Shakespeare"]
