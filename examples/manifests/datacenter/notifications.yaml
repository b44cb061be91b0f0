# Failures also go to the team, through each node's own mail system.
notification_target:
  team:
    type: sendmail
    mailto: [ops@example.net]

notification_matcher:
  failures:
    targets: [team]
    match_severity: [error, warning]
