import json
from pathlib import Path

import numpy as np
import pytest

from viewcast import ViewcastError
from viewcast.simulation.bandwidth import read_network, read_networks


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("plain", "0 1.5\n2 0\n3 4\n"),
        ("a.log", "  0.0   1.5\r\n  2.0   0.0\r\n 3.0    4.0\r\n\r\n"),
        ("a.txt", "# a bus ride\n1700000000\t1.5\n1700000002\t0\n1700000003\t4\n"),
        ("a.csv", "\ufeffTime (ms);Throughput (kbit/s)\n0;1500,0\n2000;0\n3000;4000\n;\n"),
        ("a.csv", "Mbps,seconds\n1.5,0\n0,2\n4,3\n"),
        ("a.csv", "duration_ms,bandwidth_kbps\n2000,1500\n1000,0\n1000,4000\n"),
    ],
)
def test_text_as_people_save_it(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    trace = read_network(tmp_path / name)
    assert trace.duration_s.tolist() == [2, 1, 1]
    assert trace.bits_per_s.tolist() == [1.5e6, 0, 4e6]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0 1\n1 x\n", "line 2: bandwidth is not a number"),
        ("0 1\n1 -2\n", "line 2: bandwidth is not a number"),
        ("0 1\n#N/A 2\n2 1\n", "line 2: time is not a number"),
        ("0 1\n2 1\n1 1\n", "line 3: time runs backwards"),
        ("0 0\n1 0\n", "never carries a bit"),
        ("0 1500\n1 2500\n", "Name its units"),
        ("0 1\n1000 2\n", "Name its units"),
        ("0 1 20\n1 2 20\n", "more than two columns"),
        ("time,bandwidth_bytes\n0,1\n", "unknown unit"),
        ("time,bandwidth (MB/s)\n0,1\n", "unknown unit"),
        ("time,rate_MBps\n0,1\n", "unknown unit"),
        ("time,kBps\n0,1\n", "not a network trace"),
        ("secs,speed_kbps\n0,1\n", "not a network trace"),
        ("", "empty"),
    ],
)
def test_bad_text_is_refused(tmp_path, text, cause):
    (tmp_path / "a.txt").write_text(text)
    with pytest.raises(ViewcastError, match=cause):
        read_network(tmp_path / "a.txt")


def test_real_traces_match_their_json(real_data):
    for trace in read_networks(real_data / "network/norway_hsdpa"):
        periods = json.loads(Path(trace.name).read_text())
        stated = [(p["duration_ms"], p["bandwidth_kbps"], p["latency_ms"]) for p in periods]
        read = np.column_stack([trace.duration_s, trace.bits_per_s / 1e6, trace.latency_s]) * 1000
        assert read == pytest.approx(np.array(stated))


@pytest.mark.parametrize(
    "rates",
    [
        "bitrate_mbps,throughput_mbps",
        "ul_mbps,dl_mbps",
        "upload_mbps,download_mbps",
        "bandwidth_std,bandwidth_mbps",
        "ul_mbps,mbps",
        "bitrate_kbps,downlink",
        "rate_limited,throughput_down_mbps",
    ],
)
def test_the_downlink_is_chosen_among_several_rates(tmp_path, rates):
    (path := tmp_path / "link.csv").write_text(f"time_s,{rates}\n0,1,20\n1,1,30\n")
    assert read_network(path).mean_mbps == 25


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("time_s,wifi_mbps,lte_mbps\n0,1,20\n", "any of wifi_mbps, lte_mbps"),
        ("timestamp,mbps\n1700000000000,5\n1700000000050,6\n", "not in seconds"),
    ],
)
def test_an_unclear_rate_or_clock_is_refused(tmp_path, text, words):
    (path := tmp_path / "link.csv").write_text(text)
    with pytest.raises(ViewcastError, match=words):
        read_network(path)
