"""`explain` finds a share's files by their paths, and asks the server about those that no run has listed."""


def test_paths_and_new_files(plain):
    plain.fill("hr/Pay 1.txt")
    plain.sync()
    plain.fill("hr/new.txt")
    unc, url = rf"\\127.0.0.1\{plain.name}", f"smb://127.0.0.1/{plain.name}"

    for typed in (rf"{unc}\hr\Pay 1.txt", rf"{unc.upper()}\HR\pay 1.txt", f"{url}/hr/Pay%201.txt"):
        assert plain.explain(typed)["id"] == "hr/Pay 1.txt"
    assert plain.explain(rf"{unc}\hr\new.txt")["finding"] == "new"
    assert plain.explain(rf"{unc}\hr\no.txt")["reason"].startswith('there is no file called "no.txt"')
    assert "is not the path of a file below" in plain.explain(rf"{unc}2\hr\new.txt")["reason"]
