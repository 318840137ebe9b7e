"""The four token ids that are not text."""

PAD = 0
BOS = 1
EOS = 2
UNK = 3
NEVER_WRITTEN = [PAD, BOS, UNK]  # no translation holds one of these
