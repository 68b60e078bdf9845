#!/usr/bin/perl
# Listens on a Unix socket or a TCP address, but not before the file "go" exists.
use strict;
use warnings;
use IO::Socket;

my $address = shift;
select undef, undef, undef, 0.02 until -e 'go';
my $socket = $address =~ /:/
    ? IO::Socket::INET->new(LocalAddr => $address, Listen => 9)
    : IO::Socket::UNIX->new(Local => $address, Listen => 9);
$socket or die $!;
1 while $socket->accept;
