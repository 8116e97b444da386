import gzip

import numpy as np
import pytest

from scholar_jax.errors import ScholarError
from scholar_jax.text.word_vectors import read_word_vectors

# The bytes of this number contain a space and a line break.
WHITESPACE_FLOAT = float(np.frombuffer(b" \n ?", "<f4")[0])
ROWS = {
    "Cat": [9, 9, 9],
    "cat": [WHITESPACE_FLOAT, -2, 3e-3],
    "other": [7, 7, 7],
    "École": [4, 5, 6],
    "ÉCOLE": [8, 8, 8],
}
GLOVE = "".join(f"{word} {' '.join(map(str, row))}\n" for word, row in ROWS.items()).encode()


def make_binary_file(ending):
    return b"5 3\n" + b"".join(
        f"{word} ".encode() + np.array(row, "<f4").tobytes() + ending for word, row in ROWS.items()
    )


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize(
    "content",
    [
        GLOVE,
        GLOVE + b"dog name@domain.com 1 1 1\n",
        b"5 3\n" + GLOVE,
        b"\xef\xbb\xbf5 3\r\n" + GLOVE.replace(b"\n", b" \r\n"),
        make_binary_file(b"\n"),
        make_binary_file(b""),
    ],
)
def test_all_formats_give_equal_vectors(tmp_path, content, zipped):
    path = tmp_path / ("vectors.gz" if zipped else "vectors")
    path.write_bytes(gzip.compress(content) if zipped else content)
    vectors, has_vector = read_word_vectors(path, ["école", "dog", "cat"])
    assert vectors.dtype == np.float32
    np.testing.assert_array_equal(vectors, np.float32([ROWS["École"], [0, 0, 0], ROWS["cat"]]))
    assert has_vector.tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("v.bin", make_binary_file(b"")[:-5], "ends after 4 of its 5"),
        ("v.txt", b"9 3\n" + GLOVE, "ends after 5 of its 9"),
        ("v.gz", gzip.compress(GLOVE, mtime=0)[:-12], "ended before"),
        ("v.bin", (793712314).to_bytes(4, "little") + bytes(20), r"\.vec"),
        ("v.txt", b"dog 1 2 3\ncat 1 nan 3\n", "'cat' is not 3 finite numbers"),
        ("v.txt", b"dog 1 2 3\ncat 1 2", "'cat' is not 3 finite numbers"),
        ("v.txt", b"dog 1 2 3\n", "none of the 1 words"),
        ("v.txt", b"not a vector file\n", "not in the word2vec"),
        ("absent", None, "No such file"),
    ],
)
def test_read_word_vectors_rejects_invalid_file(tmp_path, name, content, message):
    if content:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(ScholarError, match=message) as error:
        read_word_vectors(tmp_path / name, ["cat"])
    assert name in str(error.value)
