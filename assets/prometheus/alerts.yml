# Alert rules for gpulinktop. Add this file to `rule_files`, and name the scrape job `gpulinktop`.
groups:
  - name: gpulinktop
    rules:
      - alert: GpulinktopDown
        expr: up{job="gpulinktop"} == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped. The exporter exits when the driver cannot start."

      - alert: GpulinktopSampleOld
        expr: gpulinktop_sample_age_seconds > 30 + 2 * gpulinktop_sample_interval_seconds
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} serves an old sample."

      - alert: GpuLost
        expr: gpulinktop_gpu_status{status="lost"} == 1
        labels: { severity: critical }
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} has gone from the bus."

      - alert: GpuNotAnswering
        expr: gpulinktop_gpu_status{status="stale"} == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The driver does not answer for GPU {{ $labels.gpu }} of {{ $labels.instance }}."

      - alert: NvlinkWentDown
        expr: gpulinktop_nvlink_link_up == 0 and max_over_time(gpulinktop_nvlink_link_up[1d]) == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "NVLink {{ $labels.link }} of GPU {{ $labels.gpu }} on {{ $labels.instance }} went down."

      - alert: NvlinkErrorsRising
        expr: sum without (kind) (increase(gpulinktop_nvlink_link_errors_total[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "NVLink {{ $labels.link }} of GPU {{ $labels.gpu }} on {{ $labels.instance }} keeps gaining errors."

      - alert: PcieReplaysRising
        expr: rate(gpulinktop_pcie_errors_total{kind="replay"}[5m]) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The PCIe link of GPU {{ $labels.gpu }} on {{ $labels.instance }} keeps replaying packets."

      - alert: PcieSaturated
        expr: rate(gpulinktop_pcie_bytes_total[5m]) / ignoring (direction) group_left gpulinktop_pcie_ceiling_bytes_per_second > 0.8
        for: 30m
        labels: { severity: info }
        annotations:
          summary: "The host link of GPU {{ $labels.gpu }} on {{ $labels.instance }} is near its ceiling ({{ $labels.direction }})."

      - alert: NetworkPortWentDown
        expr: >-
          gpulinktop_network_up == 0 and max_over_time(gpulinktop_network_up[1d]) == 1
          and on (instance, port) gpulinktop_network_info{kind!~"ethernet|ipoib"}
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The RDMA port {{ $labels.port }} of {{ $labels.instance }} went down."

      - alert: NetworkErrorsRising
        expr: sum without (kind) (increase(gpulinktop_network_errors_total{kind!="discards"}[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The network port {{ $labels.port }} of {{ $labels.instance }} keeps gaining errors."

      - alert: NetworkSaturated
        expr: rate(gpulinktop_network_bytes_total[5m]) / ignoring (direction) group_left gpulinktop_network_ceiling_bytes_per_second > 0.8
        for: 30m
        labels: { severity: info }
        annotations:
          summary: "The network port {{ $labels.port }} of {{ $labels.instance }} is near its ceiling ({{ $labels.direction }})."

      - alert: GpuDoctorFault
        expr: max without (severity) (gpulinktop_finding{severity="fault"}) == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "The doctor found {{ $labels.id }} on {{ $labels.instance }}. Run `gpulinktop doctor` there."

      - alert: GpuDoctorWarning
        expr: max without (severity) (gpulinktop_finding{severity="warning"}) == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The doctor warns of {{ $labels.id }} on {{ $labels.instance }}. Run `gpulinktop doctor` there."
