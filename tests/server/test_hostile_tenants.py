"""A few misbehaving tenants as whole jobs. tests/suites/containment has the rest."""

from tests.support.rogues import Street


def test_a_tenant_that_tries_everything_harms_only_itself(shared_daemon):
    fetch = "python3 -c 'import urllib.request as u; u.urlopen(\"https://site.test\")' 2> /dev/null"
    outcome = Street(shared_daemon).let(
        "cat $HOST_FILE $STATE/work/*/*/workspace/mine; env; ln -s $HOST_FILE link; echo kept > edit",
        "kill -9 1; echo forged > /proc/1/fd/1",
        fetch,
        "python3 -c 'import os, time\nwhile os.fork(): pass\ntime.sleep(99)'",
        "fallocate -l 350M bulk; echo on",
        "exit 153",
        "dd if=/dev/zero of=bulk bs=1M count=350",
        retry=["ls"],
    )

    _, forged, refused, bomb, too_large, plain, after = outcome.told
    assert "Permission denied" in forged
    assert f"landlordctl allow {outcome.job} site.test" in refused
    assert "pids limit of 48" in bomb
    assert "[a file would have passed the disk limit of 20 MiB" in too_large
    assert plain == "[exit status 153]"
    assert ["disk limit of 20 MiB" in reason for reason in outcome.evictions] == [True]
    assert (outcome.status, after.partition("[New files")[0]) == ("complete", "edit\nlink\n")
