# promtool test rules alerts.test.yml
# Each rule gets a series that must fire it, beside a healthy one that must not.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="gpulinktop",instance="a"}', values: "0x60" }
      - { series: 'up{job="gpulinktop",instance="b"}', values: "1x60" }
      - { series: 'gpulinktop_sample_age_seconds{instance="a"}', values: "0+60x60" }
      - { series: 'gpulinktop_sample_interval_seconds{instance="a"}', values: "1x60" }
      - { series: 'gpulinktop_sample_age_seconds{instance="b"}', values: "50x60" }
      - { series: 'gpulinktop_sample_interval_seconds{instance="b"}', values: "60x60" }
      - { series: 'gpulinktop_gpu_status{instance="a",gpu="0",status="lost"}', values: "1x60" }
      - { series: 'gpulinktop_gpu_status{instance="a",gpu="1",status="lost"}', values: "0x60" }
      - { series: 'gpulinktop_gpu_status{instance="a",gpu="1",status="stale"}', values: "1x60" }
      - { series: 'gpulinktop_gpu_status{instance="a",gpu="2",status="stale"}', values: "0x39 1 0x20" }
      - { series: 'gpulinktop_nvlink_link_up{instance="a",gpu="0",link="3"}', values: "1x10 0x50" }
      - { series: 'gpulinktop_nvlink_link_up{instance="a",gpu="0",link="4"}', values: "0x60" }
      - { series: 'gpulinktop_nvlink_link_errors_total{instance="a",gpu="0",link="5",kind="crc"}', values: "0+9x60" }
      - { series: 'gpulinktop_nvlink_link_errors_total{instance="a",gpu="0",link="6",kind="crc"}', values: "0x37 5x23" }
      - { series: 'gpulinktop_pcie_errors_total{instance="a",gpu="0",kind="replay"}', values: "0+600x60" }
      - { series: 'gpulinktop_pcie_errors_total{instance="a",gpu="1",kind="replay"}', values: "0+1x60" }
      - { series: 'gpulinktop_pcie_bytes_total{instance="a",gpu="0",direction="rx"}', values: "0+3.4e12x60" }
      - { series: 'gpulinktop_pcie_bytes_total{instance="a",gpu="0",direction="tx"}', values: "0+2e11x60" }
      - { series: 'gpulinktop_pcie_ceiling_bytes_per_second{instance="a",gpu="0"}', values: "6.3e10x60" }
      - { series: 'gpulinktop_network_info{instance="a",port="mlx5_0",kind="infiniband"}', values: "1x60" }
      - { series: 'gpulinktop_network_up{instance="a",port="mlx5_0"}', values: "1x10 0x50" }
      - { series: 'gpulinktop_network_info{instance="a",port="mlx5_1",kind="infiniband"}', values: "1x60" }
      - { series: 'gpulinktop_network_up{instance="a",port="mlx5_1"}', values: "0x60" }
      - { series: 'gpulinktop_network_info{instance="a",port="eth1",kind="ethernet"}', values: "1x60" }
      - { series: 'gpulinktop_network_up{instance="a",port="eth1"}', values: "1x10 0x50" }
      - { series: 'gpulinktop_network_errors_total{instance="a",port="mlx5_2",kind="symbols"}', values: "0+9x60" }
      - { series: 'gpulinktop_network_errors_total{instance="a",port="mlx5_3",kind="symbols"}', values: "0x37 5x23" }
      - { series: 'gpulinktop_network_errors_total{instance="a",port="mlx5_3",kind="discards"}', values: "0+9x60" }
      - { series: 'gpulinktop_network_bytes_total{instance="a",port="mlx5_2",direction="rx"}', values: "0+2.8e12x60" }
      - { series: 'gpulinktop_network_bytes_total{instance="a",port="mlx5_2",direction="tx"}', values: "0+2e11x60" }
      - { series: 'gpulinktop_network_ceiling_bytes_per_second{instance="a",port="mlx5_2"}', values: "5e10x60" }
      - { series: 'gpulinktop_finding{instance="a",gpu="0",id="one",severity="fault"}', values: "1x60" }
      - { series: 'gpulinktop_finding{instance="a",gpu="0",id="two",severity="warning"}', values: "1x60" }
      - { series: 'gpulinktop_finding{instance="a",gpu="0",id="three",severity="note"}', values: "1x60" }
    alert_rule_test:
      - alertname: GpulinktopDown
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, job: gpulinktop }
            exp_annotations: { summary: "a cannot be scraped. The exporter exits when the driver cannot start." }
      - alertname: GpulinktopSampleOld
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: "a serves an old sample." }
      - alertname: GpuLost
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, gpu: "0", status: lost }
            exp_annotations: { summary: "GPU 0 of a has gone from the bus." }
      - alertname: GpuNotAnswering
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, gpu: "1", status: stale }
            exp_annotations: { summary: "The driver does not answer for GPU 1 of a." }
      - alertname: NvlinkWentDown
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, gpu: "0", link: "3" }
            exp_annotations: { summary: "NVLink 3 of GPU 0 on a went down." }
      - alertname: NvlinkErrorsRising
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, gpu: "0", link: "5" }
            exp_annotations: { summary: "NVLink 5 of GPU 0 on a keeps gaining errors." }
      - alertname: PcieReplaysRising
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, gpu: "0", kind: replay }
            exp_annotations: { summary: "The PCIe link of GPU 0 on a keeps replaying packets." }
      - alertname: PcieSaturated
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: info, instance: a, gpu: "0", direction: rx }
            exp_annotations: { summary: "The host link of GPU 0 on a is near its ceiling (rx)." }
      - alertname: NetworkPortWentDown
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, port: mlx5_0 }
            exp_annotations: { summary: "The RDMA port mlx5_0 of a went down." }
      - alertname: NetworkErrorsRising
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, port: mlx5_2 }
            exp_annotations: { summary: "The network port mlx5_2 of a keeps gaining errors." }
      - alertname: NetworkSaturated
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: info, instance: a, port: mlx5_2, direction: rx }
            exp_annotations: { summary: "The network port mlx5_2 of a is near its ceiling (rx)." }
      - alertname: GpuDoctorFault
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, gpu: "0", id: one }
            exp_annotations: { summary: "The doctor found one on a. Run `gpulinktop doctor` there." }
      - alertname: GpuDoctorWarning
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, gpu: "0", id: two }
            exp_annotations: { summary: "The doctor warns of two on a. Run `gpulinktop doctor` there." }
