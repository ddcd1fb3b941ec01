// Runs a program on PicoRV32 until it traps, and prints the cycles and some words of RAM.
// +flash=FILE and +ram=FILE hold words in hexadecimal. Each memory answers after +flash_wait or +ram_wait cycles.
module bench;
    localparam FLASH = 32'h0800_0000 - 8;  // two words call the program, and stop when it returns
    localparam RAM = 32'h2000_0000 - 65536;  // the stack comes first

    reg clk = 0;
    reg resetn = 0;
    always #1 clk = !clk;

    wire trap, valid;
    wire [31:0] address, written;
    wire [3:0] strobes;
    reg [31:0] flash[0:262143];
    reg [31:0] ram[0:131071];
    integer flash_wait, ram_wait, first, words, waited = 0, cycles = 0;

    wire in_ram = address >= RAM;
    wire [31:0] place = (address - (in_ram ? RAM : FLASH)) >> 2;
    wire ready = valid && waited == (in_ram ? ram_wait : flash_wait);

    picorv32 #(
        .ENABLE_MUL(1), .ENABLE_DIV(1), .BARREL_SHIFTER(1), .PROGADDR_RESET(FLASH), .STACKADDR(32'h2000_0000)
    ) core (
        .clk(clk), .resetn(resetn), .trap(trap), .mem_valid(valid), .mem_ready(ready), .mem_addr(address),
        .mem_wdata(written), .mem_wstrb(strobes), .mem_rdata(in_ram ? ram[place] : flash[place])
    );

    string file;
    initial begin
        if ($value$plusargs("flash=%s", file)) $readmemh(file, flash);
        if ($value$plusargs("ram=%s", file)) $readmemh(file, ram);
        if (!$value$plusargs("flash_wait=%d", flash_wait)) $fatal;
        if (!$value$plusargs("ram_wait=%d", ram_wait)) $fatal;
        if (!$value$plusargs("first=%d", first)) $fatal;
        if (!$value$plusargs("words=%d", words)) $fatal;
        #10 resetn = 1;
    end

    always @(posedge clk) begin
        cycles <= cycles + 1;
        waited <= valid && !ready ? waited + 1 : 0;
        for (integer i = 0; i < 4; i++)
            if (ready && strobes[i]) ram[place][8*i+:8] <= written[8*i+:8];
        if (trap) begin
            $display("cycles %0d", cycles);
            for (integer i = 0; i < words; i++) $display("word %0d", ram[first+i]);
            $finish;
        end
    end
endmodule
