import json
from pathlib import Path

import numpy as np
import pytest

from viewcast import ViewcastError
from viewcast.simulation.network_files import read_network, read_networks


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("plain", "0 1.5\n2 0\n3 4\n"),
        ("a.log", "  0.0   1.5\r\n  2.0   0.0\r\n 3.0    4.0\r\n\r\n"),
        ("a.txt", "# a bus ride\n1700000000\t1.5\n1700000002\t0\n1700000003\t4\n"),
        ("a.csv", "\ufeffTime (ms);Throughput (kbit/s)\n0;1500,0\n2000;0\n3000;4000\n;\n"),
        ("a.csv", "time,rate_MBps\n0,0.1875\n2,0\n3,0.5\n"),
        ("a.csv", "time,kBps\n0,187.5\n2,0\n3,500\n"),
        ("a.csv", "time,throughput (bytes/sec)\n0,187500\n2,0\n3,500000\n"),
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
        ("time,DL_bitrate\n0,12\n", "Name its units.*'bandwidth_mbps': 'dl_bitrate'"),
        ("44259.375 1\n44259.37501 2\n", "spreadsheet's days.*'time_days': '1'"),
        ("time,mbps\n5,1\n5,2\n", "every row has the same time"),
        ("0 1\n1000 2\n", "Name its units"),
        ("0 1 20\n1 2 20\n", "more than two columns"),
        ("time,bandwidth_bytes\n0,1\n", "unknown unit"),
        ("time,bandwidth (MB/s)\n0,1\n", "unknown unit"),
        ("secs,speed_kbps\n0,1\n", "not a network trace.*columns="),
        ("time,ul_mbps\n0,1\n", "not a network trace"),
        ("time,mbps\n0,1,5\n", "line 2: it has more cells"),
        ("time,mbps\nnoon,1\n", "line 2: time is neither"),
        ("time_s;bandwidth_kbps\n0;33.809\n1;34.028\n", "line 2: 33.809 .* could be a decimal"),
        ("1.5\n2.5\n", "line 1: a single column must be Mahimahi's"),
        ("12\n9\n", "line 2: a single column must be Mahimahi's"),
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


@pytest.mark.parametrize(
    "times",
    [
        ("2021-03-04T23:59:58Z", "2021-03-05T00:00:00Z", "2021-03-05T00:00:01Z"),
        ("2021-03-04 23:59:58.5", "2021-03-05 00:00:00.5", "2021-03-05 00:00:01.5"),
        ("2021.03.04_23.59.58", "2021.03.05_00.00.00", "2021.03.05_00.00.01"),
        ("04/03/2021 23:59:58", "05/03/2021 00:00:00", "05/03/2021 00:00:01"),
        ("03/04/2021 23:59:58", "03/05/2021 00:00:00", "03/05/2021 00:00:01"),
        ("3/4/2021 11:59:58 PM", "3/5/2021 12:00:00 AM", "3/5/2021 12:00:01 AM"),
        ("09:59:58", "10:00:00", "10:00:01"),
    ],
)
def test_dates_give_the_periods(tmp_path, times):
    rows = "".join(f"{time},{rate}\n" for time, rate in zip(times, (1, 2, 3), strict=True))
    (path := tmp_path / "link.csv").write_text("Timestamp,Mbps\n" + rows)
    assert read_network(path).duration_s.tolist() == [2, 1, 1]


@pytest.mark.parametrize(
    "text",
    [
        "duration_ms;bandwidth_kbps;latency_ms\n750;12.345;20\n1.000;33.809;20\n",
        "duration_ms;bandwidth_kbps;latency_ms\n1.001;12.345;20\n1.001;33.809;20\n",
        "duration_ms\tbandwidth_kbps\n750\t12,345\n1,000\t33,809\n",
        'duration_ms,bandwidth_kbps\n750,"12,345"\n"1,000","33,809"\n',
        "time_ms;bandwidth_kbps\n0;12.345\n1.000;33.809\n",
        "duration_ms;bandwidth_mbps\n750;12.345\n1.000;33.809\n",
    ],
)
def test_digits_grouped_in_one_column_are_grouped_in_the_others(tmp_path, text):
    (path := tmp_path / "link.csv").write_text(text)
    trace = read_network(path)
    assert trace.bits_per_s == pytest.approx([12.345e6, 33.809e6])
    assert trace.duration_s[1] == pytest.approx(1, abs=0.002)


def test_three_decimals_stay_decimals_where_nothing_is_grouped(tmp_path):
    (path := tmp_path / "link.csv").write_text("duration_ms;bandwidth_kbps\n1000;850.125\n")
    assert read_network(path).bits_per_s.tolist() == [850_125]


@pytest.mark.parametrize(("step_ms", "mbps"), [(2, 6), (1, 12), (120, 0.1)])
def test_mahimahi_gives_a_packet_a_line(tmp_path, step_ms, mbps):
    (path := tmp_path / "link.down").write_text("".join(f"{n * step_ms}\n" for n in range(1, 78)))
    trace = read_network(path)
    assert (trace.mean_mbps, trace.duration_s.sum()) == pytest.approx((mbps, 0.077 * step_ms))


def test_a_mahimahi_outage_stays_where_it_is(tmp_path):
    packets = [*range(1, 1001), *range(3001, 4001), *range(3001, 4001)]
    (path := tmp_path / "link").write_text("\n".join(map(str, sorted(packets))))
    by_second = read_network(path).bits_per_s.reshape(4, -1).mean(axis=1)
    assert by_second == pytest.approx([12e6, 0, 0, 24e6])


def test_a_phones_log_is_in_kilobits_and_its_rows_share_a_second(tmp_path):
    rows = [f"2020.01.02_08.00.0{n // 2},3,{rate},9" for n, rate in enumerate((6e3, 8e3, 2e3, 4e3))]
    path = tmp_path / "drive.csv"
    path.write_text("\n".join(["Timestamp,Speed,DL_bitrate,UL_bitrate", *rows]))
    trace = read_network(path)
    assert (trace.duration_s.tolist(), trace.mean_mbps) == ([0.5] * 4, 5)


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("at,goodput_kbps\n0,8000\n1,4000\n", {"time": "at", "bandwidth": "goodput_kbps"}),
        ("0 8000\n1000 4000\n", {"time_ms": "1", "bandwidth_kbps": "2"}),
        ("17 51.1 3.7 1000000 1000\n18 51.1 3.7 500000 1000\n", {"bytes": "4", "duration_ms": "5"}),
        ("time_s,got\n1,1000000\n2,500000\n", {"bytes": "got"}),
    ],
)
def test_columns_are_named_by_header_or_number(tmp_path, text, columns):
    (path := tmp_path / "link.log").write_text(text)
    trace = read_network(path, columns)
    assert (trace.duration_s.tolist(), trace.bits_per_s.tolist()) == ([1, 1], [8e6, 4e6])


@pytest.mark.parametrize(
    ("columns", "cause"),
    [({"speed": "a"}, "names no role"), ({"bandwidth": "c"}, "no column 'c'. It has: time, b")],
)
def test_a_wrong_name_is_refused(tmp_path, columns, cause):
    (path := tmp_path / "link.csv").write_text("time,b\n0,1\n")
    with pytest.raises(ViewcastError, match=cause):
        read_network(path, columns)
