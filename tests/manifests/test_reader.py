import codecs
import io
import json
import sys
import tracemalloc

import msgspec
import pytest

from hwprofiles.manifests import errors, files, reader
from hwprofiles.manifests.errors import FileCode, ManifestError

HEAD = "apiVersion: v1\nkind: ConfigMap\n"
CLEAN = HEAD + "metadata:\n  name: größe-大\ndata:\n  a: one\n  b: one\n"
BODY = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "größe-大"}, "data": {"a": "one", "b": "one"}}
LIST = {"apiVersion": "v1", "kind": "List", "items": [BODY]}


def bodies(content):
    return [document.body for document in reader.read_text(content, "a.yaml")]


def problem(content):
    with pytest.raises(ManifestError) as caught:
        bodies(content)
    return caught.value


SAME_AS_CLEAN = {
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "bom": codecs.BOM_UTF8 + CLEAN.encode(),
    "powershell": codecs.BOM_UTF16_LE + CLEAN.replace("\n", "\r\n").encode("utf-16-le"),
    "utf-16-be": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "utf-16 without a mark": CLEAN.encode("utf-16-le"),
    "empty documents": f"---\n# nothing\n--- # here\n{CLEAN}...\n---\n",
    "anchor": CLEAN.replace("a: one", "a: &x one").replace("b: one", "b: *x"),
    "merge": CLEAN.replace("a: one", "<<: [{a: one, b: two}, {a: three}]"),
    "flow": "{apiVersion: v1, kind: ConfigMap, metadata: {name: größe-大}, data: {a: one, b: one}}",
    "json": json.dumps(BODY, indent="\t"),
    "json from powershell": json.dumps(BODY, ensure_ascii=False).encode("utf-16"),
    "list": json.dumps(LIST),
    "list in a list": json.dumps({**LIST, "items": [LIST]}),
    "typed list": json.dumps(
        {"apiVersion": "v1", "kind": "ConfigMapList", "items": [{"metadata": BODY["metadata"], "data": BODY["data"]}]}
    ),
}


@pytest.mark.parametrize("case", SAME_AS_CLEAN)
def test_a_file_saved_another_way_gives_the_clean_result(case):
    assert bodies(SAME_AS_CLEAN[case]) == [BODY]


BOMB = HEAD + "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))

REFUSED = {
    "tab": (HEAD + "metadata:\n\tname: a\n", 4, FileCode.SYNTAX, "tab"),
    "no-break space": (CLEAN.replace("apiVersion: ", "apiVersion:\xa0"), 1, FileCode.SYNTAX, "no-break space"),
    "code fence": (f"```yaml\n{CLEAN}```\n", 1, FileCode.SYNTAX, "Markdown"),
    "comment in json": ("// menu\n" + json.dumps(BODY, indent=2), 1, FileCode.SYNTAX, "// comments"),
    "key twice": (HEAD + "data:\n  a: 1\n  a: 2\n", 5, FileCode.DUPLICATE_KEY, "line 4"),
    "key twice in json": ('{"kind": "A",\n"apiVersion": "v1",\n"kind": "B"}', 3, FileCode.DUPLICATE_KEY, "line 1"),
    "late merge": (HEAD + "data:\n  a: 1\n  <<: {a: 2}\n", 5, FileCode.DUPLICATE_KEY, "first key"),
    "yes as a label": (HEAD + "metadata:\n  labels:\n    gpu: yes\n", 5, FileCode.WRONG_TYPE, "quotes"),
    "number as a name": (HEAD + "metadata:\n  name: 100\n", 4, FileCode.WRONG_TYPE, "quotes"),
    "windows-1252": (CLEAN.replace("大", "").encode("cp1252"), 4, FileCode.ENCODING, "UTF-8"),
    "escape character": (HEAD + "é: \x1b[2J\n", 3, FileCode.ENCODING, "U+001B"),
    "half a character": ('{"kind": "\\ud800"}', 1, FileCode.ENCODING, "half"),
    "helm value": (HEAD + "metadata:\n  name: {{ .Values.name }}\n", 4, FileCode.TEMPLATE, "{{ .Values.name }}"),
    "helm condition": ("{{- if .Values.on }}\n" + CLEAN, 1, FileCode.TEMPLATE, "helm template"),
    "unknown alias": (HEAD + "a: *b\n", 3, FileCode.SYNTAX, "*b"),
    "alias to itself": (HEAD + "a: &a [*a]\n", 3, FileCode.SYNTAX, "*a"),
    "infinity": (HEAD + "a: .inf\n", 3, FileCode.SYNTAX, ".inf"),
    "no kind": ("---\napiVersion: v1\nmetadata: {}\n", 2, FileCode.MISSING_KIND, "no kind"),
    "plain text": ("hello\n", 1, FileCode.NOT_A_MANIFEST, "single value"),
    "cut-off json": ('{"kind": "A",\n"apiVersion": "v', 2, FileCode.SYNTAX, "JSON"),
    "second document": (f"{CLEAN}---\n{HEAD}a: [\n", 12, FileCode.SYNTAX, "not valid YAML"),
    "deep yaml": (HEAD + "a: " + "[" * 100_000, 3, FileCode.OVER_LIMIT, "200 levels"),
    "deep json": ('{"a":' * 100_000, 1, FileCode.OVER_LIMIT, "200 levels"),
    "json just too deep": ('{"a":' * 201 + "1" + "}" * 201, 1, FileCode.OVER_LIMIT, "200 levels"),
    "many small bombs": ("---\n".join([BOMB[: BOMB.index("a15:")]] * 9), 71, FileCode.OVER_LIMIT, "aliases"),
    "json patch": ("- {op: remove, path: /spec}\n", 1, FileCode.NOT_A_MANIFEST, "kustomize patch"),
    "alias bomb": (BOMB, 19, FileCode.OVER_LIMIT, "aliases"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_what_kubectl_would_refuse_or_misread_is_named_with_its_line(case):
    content, line, code, words = REFUSED[case]

    error = problem(content)

    assert (error.file, error.line, error.code) == ("a.yaml", line, code)
    assert words in error.cause


def test_scanning_goes_on_after_a_broken_document():
    found = list(reader.scan_text(f"a: [\n---\n{CLEAN}---\n\tb: 1\n", "a.yaml"))

    assert [type(item) for item in found] == [ManifestError, reader.Document, ManifestError]


def test_aliased_values_are_not_shared():
    (body,) = bodies(HEAD + "a: &x {k: 1}\nb: *x\n")

    body["a"]["k"] = 2

    assert body["b"] == {"k": 1}


def test_a_field_has_its_own_line_and_a_missing_one_that_of_its_parent():
    text = f"{CLEAN}---\napiVersion: v1\nkind: List\nitems:\n- apiVersion: v1\n  kind: A\n  spec:\n  - x\n  - k: 1\n"
    _, document = reader.read_text(text, "a.yaml")

    assert [document.line(path) for path in [(), ("spec", 1, "k"), ("spec", 0, "k"), ("spec", 9)]] == [12, 16, 15, 14]


class Named(msgspec.Struct):
    metadata: dict[str, str]


@pytest.mark.parametrize("dump_bytes", [100, files.DUMP_BYTES], ids=["as a dump", "as a small file"])
def test_json_gives_the_same_objects_lines_and_errors_at_any_size(tmp_path, monkeypatch, dump_bytes):
    monkeypatch.setattr(files, "DUMP_BYTES", dump_bytes)
    malformed = {**BODY, "metadata": {"generation": 1}}
    text = json.dumps({**LIST, "items": [BODY, BODY, LIST, malformed]}, indent=2)
    (tmp_path / "dump.json").write_text(text)

    *good, bad = reader.read([str(tmp_path)])

    assert [document.body for document in good] == [BODY] * 3
    assert good[0].decode(Named) == Named(BODY["metadata"])
    lines_of_b = [number for number, line in enumerate(text.split("\n"), 1) if '"b"' in line]
    assert [document.line(("data", "b")) for document in (*good, bad)] == lines_of_b
    with pytest.raises(ManifestError, match=r"dump.json:\d+: metadata of this ConfigMap is malformed"):
        bad.decode(Named)


DUMPED_ITEMS = {
    "type first": ('{"apiVersion": "apps/v1",\n "kind": "Deployment", "spec": {}}', ("apps/v1", "Deployment")),
    "type last": (
        '{"spec": {"apiVersion": "v2", "kind": "A"}, "apiVersion": "v1", "kind": "Node"}',
        ("v1", "Node"),
    ),
    "with escapes": ('{"apiVersion": "apps\\/v1", "kind": "Deploymen\\u0074"}', ("apps/v1", "Deployment")),
    "the List's type": ('{"spec": {"apiVersion": "v2", "kind": "Inner"}}', ("v1", "Pod")),
}


@pytest.mark.parametrize(("item", "expected"), DUMPED_ITEMS.values(), ids=DUMPED_ITEMS)
def test_a_dumped_item_has_its_type_wherever_that_is_written(monkeypatch, item, expected):
    monkeypatch.setattr(files, "DUMP_BYTES", 10)
    dump = f'{{"apiVersion": "v1", "kind": "PodList", "items": [{item}, {item}]}}'

    documents = reader.read_text(dump.encode(), "dump.json")

    assert [(each.api_version, each.kind) for each in documents] == [expected] * 2


ITEM = "- apiVersion: v1\n  kind: ConfigMap\n  metadata:\n    name: a\n  data:\n"
TAIL = 'kind: List\nmetadata:\n  resourceVersion: ""\n'


def yaml_dump(*data, tail=TAIL):
    items = "".join(f"{ITEM}    {each}\n" for each in ("first: &x {a: 1}", *data, "last: é😀"))
    return f"apiVersion: v1\nitems:\n{items}{tail}".encode()


def outcome(content):
    found = list(reader.scan_text(content, "dump.yaml"))
    errors = [(str(each), each.code) for each in found if isinstance(each, ManifestError)]
    return errors or [(each.body, [each.line(("data", key)) for key in each.body["data"]]) for each in found]


YAML_DUMPS = {
    "scalars": yaml_dump("a: [y, 0644, 1e3, 1.5, 1:30, ~, '1', 18446744073709551615]"),
    "block text": yaml_dump("a: |+\n      - b\n\n# A comment.", "a: >\n      ---"),
    "CRLF and a mark": b"\xef\xbb\xbf" + yaml_dump("a: b").replace(b"\n", b"\r\n"),
    "another item's anchor": yaml_dump("<<: *x"),
    "a dash within quotes": yaml_dump('a: "b\n- c"'),
    "a key within quotes": yaml_dump('a: "b\nkind: List"'),
    "an alias in the tail": yaml_dump(tail="kind: List\nmetadata: *x\n"),
    "two documents": yaml_dump() + b"---\n" + yaml_dump(),
    "two dumps in a row": yaml_dump() + yaml_dump(),
    "a key twice": yaml_dump("a: b\n    a: c"),
    "no such anchor": yaml_dump("a: *y"),
    "an open quote": yaml_dump('a: "b', tail="kind: List\n").replace(b"last", b'"last'),
    "a tab": yaml_dump("a: b\n\tc: d"),
    "a control character": yaml_dump("a: \x01"),
    "Latin-1": yaml_dump("a: b").replace("é".encode(), b"\xe9"),
    "too deep": yaml_dump("a: " + "[" * 197 + "]" * 197),
    "no object": yaml_dump("a: b\n- 1"),
    "a name that is no text": yaml_dump("a: b").replace(b"name: a", b"name: yes"),
}


@pytest.mark.parametrize("content", YAML_DUMPS.values(), ids=YAML_DUMPS)
def test_yaml_gives_the_same_objects_lines_and_errors_at_any_size(monkeypatch, content):
    as_a_small_file = outcome(content)
    monkeypatch.setattr(files, "DUMP_BYTES", 100)

    assert outcome(content) == as_a_small_file


def test_a_yaml_dump_is_held_in_less_than_twice_its_size(monkeypatch):
    monkeypatch.setattr(files, "DUMP_BYTES", 100)
    content = yaml_dump(*["a:" + "\n    - name: SETTING\n      value: some-value" * 50] * 100)

    tracemalloc.start()
    documents = reader.read_text(content, "dump.yaml")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert len(documents) == 102
    assert peak < 2 * len(content)


def test_a_yaml_dump_that_was_cut_short_is_refused(monkeypatch):
    monkeypatch.setattr(files, "DUMP_BYTES", 100)

    assert "cut short" in problem(yaml_dump(tail="")).cause


def test_the_limit_on_nesting_holds_in_a_dump_too(monkeypatch):
    monkeypatch.setattr(files, "DUMP_BYTES", 100)
    deep = {**BODY, "data": json.loads("[" * 300 + "]" * 300)}

    assert problem(json.dumps({**LIST, "items": [deep]}).encode()).code == FileCode.OVER_LIMIT


def test_a_folder_is_read_in_order_without_hidden_and_foreign_files(tmp_path):
    for name in ("b.yml", "a.yaml", "sub/c.YAML", ".git/d.yaml", "e.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(CLEAN)
    (tmp_path / "values.yaml").write_text("replicas: 2\n")
    (tmp_path / "sub/loop").symlink_to(tmp_path)

    found = [document.file for document in reader.read([str(tmp_path)])]

    assert found == [str(tmp_path / name) for name in ("a.yaml", "b.yml", "sub/c.YAML")]


def test_a_dash_reads_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))

    assert [(document.file, document.body) for document in reader.read(["-"])] == [("<stdin>", BODY)]


def test_a_missing_file_an_empty_folder_and_a_huge_file_are_named(tmp_path):
    (tmp_path / "empty").mkdir()
    with (tmp_path / "huge.json").open("wb") as sparse:
        sparse.truncate(errors.MAX_FILE_BYTES + 1)

    found = reader.scan(str(tmp_path / name) for name in ("missing.yaml", "empty", "huge.json"))

    assert [error.code for error in found] == [FileCode.UNREADABLE, FileCode.UNREADABLE, FileCode.OVER_LIMIT]


@pytest.mark.parametrize("odd", ['"a\u2028b\x85\x7f"', '"\\ud83d\\ude00"', '"a\\/b"'], ids=ascii)
def test_a_line_of_json_is_found_after_text_that_yaml_would_misread(odd):
    [document] = reader.read_text(f'{{"kind":"A",\n\t"apiVersion":"v1","x":{odd},\n\t"y":[\n1,\n2]}}', "a.json")

    assert document.line(("y", 1)) == 5
