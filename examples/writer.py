"""Teaches a small PyTorch model a text, then has writer.cell recite it in one call."""

import argparse
from pathlib import Path

import torch

import cellc

TEXT = "A cell is one step of one sequence. The compiler adds time and the batch. "
E, H = 16, 64


def train(tokens, vocabulary_size, epochs):
    torch.manual_seed(0)
    model = torch.nn.ModuleDict(
        {
            "embedding": torch.nn.Embedding(vocabulary_size, E),
            "rnn": torch.nn.GRU(E, H),
            "head": torch.nn.Linear(H, vocabulary_size),
        }
    )
    optimiser = torch.optim.Adam(model.parameters(), lr=0.02)
    for _ in range(epochs):
        optimiser.zero_grad()
        logits = model.head(model.rnn(model.embedding(tokens[:-1]))[0])
        torch.nn.functional.cross_entropy(logits, tokens[1:]).backward()
        optimiser.step()
    return model


def recite(text, epochs):
    # The state `token` starts at 0, so that number stands for the start of the text.
    alphabet = ["", *sorted(set(text))]
    tokens = torch.tensor([0, *map(alphabet.index, text)])
    model = train(tokens, len(alphabet), epochs)
    cell = cellc.load(Path(__file__).with_suffix(".cell")).Writer(V=len(alphabet), E=E, H=H)
    written, _ = cell.compile(weights=model.state_dict())(steps=len(text))
    return "".join(alphabet[token] for token in written.ravel())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", nargs="?", default=TEXT)
    parser.add_argument("--epochs", type=int, default=60)
    arguments = parser.parse_args()
    print(recite(arguments.text, arguments.epochs))
